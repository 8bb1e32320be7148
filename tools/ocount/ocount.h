/* What ocount was asked to count, and the parts that do it. */
#pragma once

#include "libcli/cli.h"
#include "libformat/counts.h"
#include "libpmu/counting/counters.h"

enum rows { ONE_ROW, BY_CPU, BY_CORE, BY_SOCKET, BY_THREAD };
enum showing { COUNTS, OCCURRENCE, THRESHOLD };

struct job {
	struct op_list command;
	struct op_cpus cpus; /* if any, these are counted, also while a command runs */
	OP_VEC(int) processes, threads;
	char *target; /* in words */

	struct op_list events, metrics, tables;
	bool splits_modes, with_utilization, starts_paused, verbose;
	enum rows rows;
	uint64_t interval_ns, most_intervals; /* 0 for none */
	enum showing showing;
	uint64_t threshold;
	const struct op_count_style *style;
	char *output_file;
};

extern const struct op_tool ocount_tool;

/* In options.c. */
struct op_error *job_parse(struct job *job, int argc, char **argv);
void job_deinit(struct job *job);

/* In run.c. `*status` is the command's. */
struct op_error *job_run(const struct job *job, int *status);
