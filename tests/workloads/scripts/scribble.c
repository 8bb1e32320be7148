/*
 * Preloaded into a runtime, this fuzzes the kernel's reader of that runtime. Now and then it forks
 * in the middle of the script. The child damages the structures that its stack leads to, waits to
 * be sampled, mends them, and does that again.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 1500
#define CHANGES 64
#define CYCLES_OF_WAITING 500000

static struct {
	uintptr_t start, end;
} areas[4096];
static size_t area_count;
static uint64_t seed = 1;

static uint64_t next_random(void)
{
	seed = seed * 6364136223846793005 + 1442695040888963407;
	return seed >> 24;
}

static void find_writable_areas(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *at;

	for (area_count = 0; area_count < 4096 && fgets(line, sizeof line, maps);) {
		areas[area_count].start = strtoul(line, &at, 16);
		areas[area_count].end = strtoul(at + 1, &at, 16);
		area_count += at[2] == 'w' && at[4] == 'p' &&
			      (uintptr_t)&seed - areas[area_count].start >=
				      areas[area_count].end - areas[area_count].start;
	}
	fclose(maps);
}

/* Returns a word near the address, or NULL if that may not be changed. */
static uintptr_t *word_near(uintptr_t address, uintptr_t own_frame)
{
	address = (address & ~7UL) + 8 * (next_random() % 24);
	for (size_t i = 0; i < area_count && own_frame - address > 4096; i++)
		if (address >= areas[i].start && address < areas[i].end)
			return (uintptr_t *)address; // NOLINT(performance-no-int-to-ptr)
	return NULL;
}

static __attribute__((noinline)) void damage_and_mend(uintptr_t stack, uintptr_t own_frame)
{
	static uintptr_t *places[CHANGES], values[CHANGES];
	size_t count = 0;

	for (int tries = 0; count < CHANGES && tries < 1000; tries++) {
		uintptr_t *place = word_near(stack + next_random() % 2048, own_frame), *next;

		for (uint64_t hops = next_random() % 6;
		     place && hops && (next = word_near(*place, own_frame)); hops--)
			place = next;
		if (!place)
			continue;
		const uintptr_t choices[] = { (uintptr_t)place - next_random() % 128,
					      values[next_random() % CHANGES],
					      *place ^ 1UL << next_random() % 64,
					      next_random() % 4096, -1UL };

		places[count] = place;
		values[count++] = *place;
		*place = choices[next_random() % 5];
	}
	for (uint64_t end = __builtin_ia32_rdtsc() + CYCLES_OF_WAITING;
	     __builtin_ia32_rdtsc() < end;)
		;
	while (count--)
		*places[count] = values[count];
}

static void on_timer(int number, siginfo_t *info, void *context)
{
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	long child = syscall(SYS_fork);

	(void)number, (void)info;
	next_random();
	if (child) {
		waitpid((pid_t)child, NULL, 0);
		return;
	}
	signal(SIGSEGV, _exit);
	find_writable_areas();
	for (int i = 0; i < ROUNDS; i++)
		damage_and_mend((uintptr_t)registers[REG_RSP],
				(uintptr_t)__builtin_frame_address(0));
	_exit(0);
}

/* V8 would keep its heap from the child. */
int madvise(void *address, size_t size, int advice)
{
	return advice == MADV_DONTFORK ? 0 : (int)syscall(SYS_madvise, address, size, advice);
}

static __attribute__((constructor)) void start(void)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN + 5 };
	timer_t timer;

	sigaction(event.sigev_signo,
		  &(struct sigaction){ .sa_sigaction = on_timer,
				       .sa_flags = SA_SIGINFO | SA_RESTART },
		  NULL);
	timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer);
	timer_settime(timer, 0, &(struct itimerspec){ { 0, 50000000 }, { 0, 600000000 } }, NULL);
}
