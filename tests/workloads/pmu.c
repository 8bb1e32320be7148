/* Work whose number of instructions is known: pmu split|library|ipc N */
#include "spin.h"

#include <inttypes.h>
#include <opscope.h>
#include <string.h>

static inline __attribute__((always_inline)) void execute(uint64_t instructions)
{
	uint64_t turns = instructions / 2;

#ifdef __aarch64__
	__asm__ volatile("1: subs %0, %0, 1\nb.ne 1b" : "+r"(turns) : : "cc");
#else
	__asm__ volatile("1: dec %0\njnz 1b" : "+r"(turns) : : "cc");
#endif
}

static APART void three(uint64_t instructions)
{
	execute(3 * instructions);
}

static APART void one(uint64_t instructions)
{
	execute(instructions);
}

static APART void both(uint64_t instructions)
{
	three(instructions / 4);
	one(instructions / 4);
}

static long read_calls(void)
{
	FILE *file = fopen("/proc/self/io", "r");
	char line[100] = "";

	MUST(file);
	while (strncmp(line, "syscr:", 6) != 0)
		MUST(fgets(line, sizeof(line), file));
	fclose(file);
	return strtol(line + 6, NULL, 10);
}

/* Prints the instructions counted, and how many system calls a thousand reads took. */
static void count(uint64_t instructions)
{
	uint64_t before, after, last;
	opscope_set *set;
	long calls;

	MUST(!opscope_open("PAPI_TOT_INS:0:0:1", &set) && !opscope_start(set));
	MUST(!opscope_read(set, &before));
	execute(instructions);
	MUST(!opscope_read(set, &after));
	calls = read_calls();
	last = after;
	for (int i = 0; i < 1000; i++) {
		uint64_t now;

		MUST(!opscope_read(set, &now) && now > last);
		last = now;
	}
	printf("%" PRIu64 " %ld %d\n", after - before, read_calls() - calls,
	       opscope_num_counters());
	opscope_close(set);
}

static void rate(uint64_t instructions)
{
	double ipc;

	MUST(!opscope_ipc(NULL, NULL, NULL, NULL));
	execute(instructions);
	MUST(!opscope_ipc(NULL, NULL, &instructions, &ipc));
	printf("%" PRIu64 " %f\n", instructions, ipc);
}

int main(int argc, char **argv)
{
	uint64_t instructions;

	MUST(argc == 3);
	instructions = strtoull(argv[2], NULL, 10);
	if (!strcmp(argv[1], "library"))
		count(instructions);
	else if (!strcmp(argv[1], "ipc"))
		rate(instructions);
	else
		both(instructions);
	return 0;
}
