/*
 * Prints the nanoseconds of a context switch and of a page fault, each the best of many short
 * rounds.
 */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 200
#define TRIPS 1000
#define PAGES 1024

static double now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int there[2], back[2];

/* Each trip is two switches between processes on one CPU. */
static double time_switch(void)
{
	double began = now_ns();
	char byte = 0;

	for (int i = 0; i < TRIPS; i++)
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			_exit(1);
	return (now_ns() - began) / (2 * TRIPS);
}

/* The page is also given back. */
static double time_fault(void)
{
	double began = now_ns();
	size_t size = (size_t)PAGES * 4096;
	volatile char *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise((void *)pages, size, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < size; i += 4096)
		pages[i] = 1;
	munmap((void *)pages, size);
	return (now_ns() - began) / PAGES;
}

static double best_of(double (*measure)(void))
{
	double best = measure();

	for (int i = 0; i < ROUNDS; i++) {
		double ns = measure();

		best = ns < best ? ns : best;
	}
	return best;
}

int main(void)
{
	cpu_set_t one;
	char byte;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof one, &one) || pipe(there) || pipe(back))
		return 1;
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		return 0;
	}
	best_of(time_switch); /* A profiler may adapt to the load. */
	printf("%f ", best_of(time_switch));
	printf("%f\n", best_of(time_fault));
	return 0;
}
