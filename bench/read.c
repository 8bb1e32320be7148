/* Prints the nanoseconds that a read of two events takes: bare, by libopscope and by PAPI. */
#include "libopscope/opscope.h"

#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#ifdef WITH_PAPI
#include <papi.h>
#endif

#define READS 2000

static int leader;
static opscope_set *set;
static uint64_t values[8];

static int read_bare(void)
{
	return read(leader, values, sizeof values) <= 0;
}

static int read_ours(void)
{
	return opscope_read(set, values);
}

static int open_bare(uint64_t config, int group)
{
	struct perf_event_attr attr = { .size = sizeof attr,
					.type = PERF_TYPE_SOFTWARE,
					.config = config,
					.read_format = PERF_FORMAT_GROUP |
						       PERF_FORMAT_TOTAL_TIME_ENABLED |
						       PERF_FORMAT_TOTAL_TIME_RUNNING };

	return (int)syscall(SYS_perf_event_open, &attr, 0, -1, group, 0);
}

#ifdef WITH_PAPI
static int papi_set = PAPI_NULL;

static int read_papi(void)
{
	return PAPI_read(papi_set, (long long *)values);
}

static int start_papi(void)
{
	return PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT ||
	       PAPI_create_eventset(&papi_set) ||
	       PAPI_add_named_event(papi_set, "perf::TASK-CLOCK") ||
	       PAPI_add_named_event(papi_set, "perf::PAGE-FAULTS") || PAPI_start(papi_set);
}
#endif

static double cost(int (*reader)(void))
{
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < READS; i++)
		if (reader())
			exit(EXIT_FAILURE);
	clock_gettime(CLOCK_MONOTONIC, &end);
	return ((double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec)) /
	       READS;
}

int main(void)
{
	int (*readers[3])(void) = { read_bare, read_ours };

	leader = open_bare(PERF_COUNT_SW_TASK_CLOCK, -1);
	if (leader < 0 || open_bare(PERF_COUNT_SW_PAGE_FAULTS, leader) < 0 ||
	    opscope_open("{task-clock,page-faults}", &set) || opscope_start(set))
		return EXIT_FAILURE;
#ifdef WITH_PAPI
	readers[2] = start_papi() ? NULL : read_papi;
#endif
	for (int round = 0; round < 301; round++) {
		for (int i = 0; i < 3 && readers[i]; i++)
			printf("%f ", cost(readers[i]));
		putchar('\n');
	}
	return 0;
}
