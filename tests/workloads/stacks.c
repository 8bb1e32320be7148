/* Call stacks that are hard to unwind. Each ends in the function leaf(). */
#include "spin.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

SPINNER(leaf)

static APART void work(void)
{
	burn(leaf, 0.4);
}

static APART int compare(const void *a, const void *b)
{
	work();
	return a < b;
}

static APART void *in_thread(void *unused)
{
	work();
	return unused;
}

static APART void with_alloca(size_t size)
{
	__asm__ volatile("" : : "r"(memset(alloca(size), 0, size)) : "memory");
	work();
}

static APART void realigned(size_t size)
{
	_Alignas(128) volatile char aligned[128] = { 1 };

	__asm__ volatile("" : : "r"(alloca(size + (size_t)aligned[0])), "r"(aligned) : "memory");
	work();
}

static APART void handler(int number)
{
	(void)number;
	work();
}

static APART void interrupted(int flags)
{
	static char other_stack[1 << 16];

	MUST(!sigaltstack(&(stack_t){ .ss_sp = other_stack, .ss_size = sizeof other_stack }, NULL));
	MUST(!sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = flags },
			NULL));
	raise(SIGUSR1);
}

static APART void recurse(int depth)
{
	volatile char room[192] = { 0 };

	if (depth > 1)
		recurse(depth - 1);
	else
		work();
	room[1] = room[0];
}

/* The buffer's pages are never touched, so a copy of the stack ends at the first of them. */
static APART void with_buffer(void)
{
	char buffer[128 << 10];

	__asm__ volatile("" : : "r"(buffer) : "memory");
	work();
	__asm__ volatile("");
}

static APART void read_clock(void)
{
	struct timespec now;

	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

static APART void clock_below_buffer(void)
{
	char buffer[128 << 10];

	__asm__ volatile("" : : "r"(buffer) : "memory");
	burn(read_clock, 0.4);
	__asm__ volatile("");
}

static APART void coroutine(void)
{
	work();
	__asm__ volatile("");
}

static APART void switch_stacks(void)
{
	static char stack[1 << 16];
	static ucontext_t here, there;

	MUST(!getcontext(&there));
	there.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
	there.uc_link = &here;
	makecontext(&there, coroutine, 0);
	MUST(!swapcontext(&here, &there));
}

/* It does so little that most samples fall in its prologue and epilogue. */
static APART void brief(void)
{
#if defined(__x86_64__) && !defined(__OPTIMIZE__)
	__asm__ volatile("");
#elif defined(__x86_64__)
	__asm__ volatile("" : : : "rbx", "rbp", "r12", "r13", "r14", "r15");
#else
	__asm__ volatile("" : : : "x19", "x20", "x21", "x22", "x30");
#endif
}

static APART void call_briefly(void)
{
	for (int i = 0; i < 100000; i++)
		brief();
}

#ifdef __x86_64__
/*
 * It has no unwind information, and leaves the frame pointer as its caller's caller set it. No
 * rule can be proved for it, because it returns by a jump.
 */
void bare(void);
__asm__(".text\n.type bare, @function\nbare: mov $300000, %ecx\n1: dec %ecx\njnz 1b\n"
	"pop %rcx\njmp *%rcx\n"
	".skip 32, 0xcc\n.size bare, . - bare");

static APART void call_bare(size_t size)
{
	__asm__ volatile("" : : "r"(alloca(size)) : "memory");
	burn(bare, 0.2);
}
#endif

static APART void outer(const char *mode)
{
	int pair[2] = { 0 };
	pthread_t thread;

	if (!strcmp(mode, "callback"))
		qsort(pair, 2, sizeof *pair, compare);
	else if (!strcmp(mode, "thread"))
		MUST(!pthread_create(&thread, NULL, in_thread, NULL) &&
		     !pthread_join(thread, NULL));
	else if (!strcmp(mode, "alloca"))
		with_alloca(strlen(mode) * 100);
	else if (!strcmp(mode, "realigned"))
		realigned(strlen(mode));
	else if (!strcmp(mode, "signal") || !strcmp(mode, "sigaltstack"))
		interrupted(strcmp(mode, "signal") ? SA_ONSTACK : 0);
	else if (!strcmp(mode, "deep"))
		recurse(100);
	else if (*mode <= '9')
		recurse((int)strtol(mode, NULL, 10));
	else if (!strcmp(mode, "buffer"))
		with_buffer();
	else if (!strcmp(mode, "clock"))
		clock_below_buffer();
	else if (!strcmp(mode, "coroutine"))
		switch_stacks();
#ifdef __x86_64__
	else if (!strcmp(mode, "bare"))
		call_bare(strlen(mode));
#endif
	else if (!strcmp(mode, "prologue"))
		burn(call_briefly, 0.4);
	else
		work();
}

int main(int argc, char **argv)
{
	MUST(argc > 1);
	outer(argv[1]);
	__asm__ volatile("");
	return 0;
}
