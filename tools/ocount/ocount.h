/* A job is what one call of ocount was asked to count, and how to show the counts. */
#pragma once

#include "libcli/cli.h"
#include "libformat/counts.h"
#include "libpmu/counting/counters.h"

/* What the counts are summed by. Each sum is a row of the output. */
enum rows { ONE_ROW, BY_CPU, BY_CORE, BY_SOCKET, BY_THREAD };
/* For --mode: an event shows its count, whether it occurred, or whether it passed the threshold. */
enum showing { COUNTS, OCCURRENCE, THRESHOLD };

struct job {
	struct op_list command;
	/* The CPUs to count. If there are any, a command only sets how long to count. */
	struct op_cpus cpus;
	OP_VEC(int) processes, threads; /* The IDs of running tasks to count. */
	char *target;			/* Describes what is counted, for the heading. */

	struct op_list events, metrics;
	struct op_list tables; /* The paths given with --metrics-file. */
	bool splits_modes;     /* User and kernel mode are counted apart. */
	bool with_utilization, starts_paused, verbose;
	enum rows rows;
	/*
	 * The time between two outputs, or 0 for one at the end; and how many, or 0 for no limit.
	 */
	uint64_t interval_ns, most_intervals;
	uint64_t duration_ns; /* It is 0 if there is no limit. */
	enum showing showing;
	uint64_t threshold;
	const struct op_count_style *style; /* The output format. */
	char *output_file;		    /* NULL for stdout. */
};

extern const struct op_tool ocount_tool;

/* Parses the command line into a zeroed job, which the caller releases even after an error. */
struct op_error *job_parse(struct job *job, int argc, char **argv);
void job_deinit(struct job *job);

/*
 * Counts, and prints the results. `*status` becomes the command's status, as in `struct op_watch`.
 */
struct op_error *job_run(const struct job *job, int *status);

/* Whether running tasks are counted. Any command then only sets for how long. */
static inline bool counts_tasks(const struct job *job)
{
	return job->processes.len || job->threads.len;
}
