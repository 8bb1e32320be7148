/*
 * The program that the stored sessions profile, for x86-64. It uses no C library, so that the copy
 * in each session is a few kilobytes. The first two letters of its argument choose from `jobs`.
 */
#include <linux/futex.h>
#include <linux/mman.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <time.h>

#define FRAME __attribute__((noipa)) static
#define PAGE 4096L
#define ROUNDS 1000000L
#define JIT_ADDRESS 0x10000000L

static char big_table[24 * PAGE] __attribute__((aligned(PAGE)));
static char small_table[8 * PAGE] __attribute__((aligned(PAGE)));
static char thread_stack[16 * PAGE] __attribute__((aligned(PAGE)));
static int account_lock, thread_id;

void start_thread(long flags, char *stack, int *id, void (*run)(void));
void call_without_rules(void (*run)(void));
void run_job(char **arguments);

/* The entry points mark the end of the stack. call_without_rules has no unwind information. */
__asm__(".globl _start; .type _start, @function\n"
	"_start: .cfi_startproc; .cfi_undefined rip\n"
	"  xor %ebp, %ebp; lea 8(%rsp), %rdi; call run_job\n"
	"  mov $231, %eax; xor %edi, %edi; syscall\n"
	"  .cfi_endproc; .size _start, . - _start\n"
	".type start_thread, @function\n"
	"start_thread: .cfi_startproc\n"
	"  mov %rcx, %r9; mov %rdx, %r10; mov $56, %eax; syscall\n"
	"  test %eax, %eax; jz thread_entry; ret\n"
	"  .cfi_endproc; .size start_thread, . - start_thread\n"
	".type thread_entry, @function\n"
	"thread_entry: .cfi_startproc; .cfi_undefined rip\n"
	"  xor %ebp, %ebp; call *%r9\n"
	"  mov $60, %eax; xor %edi, %edi; syscall\n"
	"  .cfi_endproc; .size thread_entry, . - thread_entry\n"
	".type call_without_rules, @function\n"
	"call_without_rules: push %rbp; mov $1, %ebp; call *%rdi; pop %rbp; ret\n"
	"  .size call_without_rules, . - call_without_rules");

static inline __attribute__((always_inline)) long kernel(long number, long a, long b, long c,
							 long d)
{
	register long fourth __asm__("r10") = d, fifth __asm__("r8") = -1, sixth __asm__("r9") = 0;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
			 : "rcx", "r11", "memory");
	return number;
}

static inline __attribute__((always_inline)) void spin(long rounds)
{
	for (long i = 0, x = 3; i < rounds; i++)
		__asm__ volatile("imul %0, %0; imul %0, %0" : "+r"(x));
}

FRAME void hot(void)
{
	spin(6 * ROUNDS);
}

FRAME void warm(void)
{
	spin(2 * ROUNDS);
}

FRAME void nap(void)
{
	kernel(SYS_nanosleep, (long)&(struct timespec){ .tv_nsec = 12000000 }, 0, 0, 0);
}

FRAME void recurse(int depth, void (*run)(void))
{
	if (depth)
		recurse(depth - 1, run);
	else
		run();
}

FRAME void with_large_frame(void (*run)(void))
{
	volatile char buffer[3000];

	for (unsigned i = 0; i < sizeof buffer; i++)
		buffer[i] = 0;
	run();
}

/* Only the first of these stacks is whole when the depth and the copy of the stack are small. */
FRAME void by_every_path(void (*run)(void))
{
	run();
	recurse(30, run);
	with_large_frame(run);
	call_without_rules(run);
}

FRAME void fill(volatile char *memory, long size)
{
	for (long at = 0; at < size; at += PAGE)
		memory[at] = 1;
}

FRAME void fill_small_table(void)
{
	fill(small_table, sizeof small_table);
}

FRAME void touch(void)
{
	fill(big_table, sizeof big_table);
	with_large_frame(fill_small_table);
	fill((char *)kernel(SYS_mmap, 0, 12 * PAGE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS),
	     12 * PAGE);
}

/* The sleep gives the recorder time to open the program's file. */
FRAME void touch_and_nap(void)
{
	touch();
	recurse(1, nap);
	nap();
}

FRAME void compute(void)
{
	touch();
	hot();
	by_every_path(warm);
	for (int i = 0; i < 30000; i++)
		kernel(SYS_getppid, 0, 0, 0, 0);
}

FRAME void beside_thread(void (*theirs)(void), void (*ours)(void))
{
	start_thread(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
			     CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID,
		     thread_stack + sizeof thread_stack / 2, &thread_id, theirs);
	ours();
	for (int id; (id = __atomic_load_n(&thread_id, __ATOMIC_ACQUIRE));)
		kernel(SYS_futex, (long)&thread_id, FUTEX_WAIT, id, 0);
}

/* The two threads share one CPU, so each waits while the other runs. */
FRAME void sleep_and_compete(void)
{
	long first_cpu = 1;

	by_every_path(nap);
	kernel(SYS_sched_setaffinity, 0, sizeof first_cpu, (long)&first_cpu, 0);
	beside_thread(hot, compute);
}

FRAME void deposit(void)
{
	while (__atomic_exchange_n(&account_lock, 1, __ATOMIC_ACQUIRE))
		kernel(SYS_futex, (long)&account_lock, FUTEX_WAIT_PRIVATE, 1, 0);
	nap();
	__atomic_store_n(&account_lock, 0, __ATOMIC_RELEASE);
	kernel(SYS_futex, (long)&account_lock, FUTEX_WAKE_PRIVATE, 1, 0);
	kernel(SYS_nanosleep, (long)&(struct timespec){ .tv_nsec = 6000000 }, 0, 0, 0);
}

FRAME void teller(void)
{
	by_every_path(deposit);
}

FRAME void contend(void)
{
	int ends[2] = { 0 };
	char text[4];

	touch();
	kernel(SYS_pipe, (long)ends, 0, 0, 0);
	kernel(SYS_write, ends[1], (long)"ping", sizeof text, 0);
	kernel(SYS_read, ends[0], (long)text, sizeof text, 0);
	beside_thread(teller, teller);
}

/* The recording is killed during the last sleep. */
FRAME void linger(void)
{
	contend();
	sleep_and_compete();
	kernel(SYS_nanosleep, (long)&(struct timespec){ .tv_sec = 4 }, 0, 0, 0);
}

/* It runs two copies of a counting loop from anonymous memory. The JIT map names only the first. */
FRAME void generate(void)
{
	static const char loop[] = "\x48\xff\xcf\x75\xfb\xc3";
	volatile char *code =
		(char *)kernel(SYS_mmap, JIT_ADDRESS, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED);

	for (unsigned i = 0; i < sizeof loop; i++)
		code[i] = code[64 + i] = loop[i];
	((void (*)(long))code)(60 * ROUNDS);
	((void (*)(long))(code + 64))(20 * ROUNDS);
	hot();
}

static const struct {
	const char *name;
	void (*run)(void);
} jobs[] = { { "compute", compute }, { "touch", touch_and_nap }, { "wait", sleep_and_compete },
	     { "lock", contend },    { "linger", linger },	 { "generate", generate } };

/* Any further arguments are a command, which then takes this process's place. */
void run_job(char **arguments)
{
	for (unsigned i = 0; i < sizeof jobs / sizeof *jobs; i++)
		if (jobs[i].name[0] == arguments[1][0] && jobs[i].name[1] == arguments[1][1])
			jobs[i].run();
	if (arguments[2])
		kernel(SYS_execve, (long)arguments[2], (long)(arguments + 2), 0, 0);
}
