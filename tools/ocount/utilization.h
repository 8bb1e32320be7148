/*
 * Utilization is the share of time for which a CPU (a hardware thread) was busy. It is the ratio of
 * unhalted reference cycles to the time-stamp counter or, without those counters, comes from
 * /proc/stat. A core's utilization is the mean of its CPUs'.
 */
#pragma once

#include "tools/ocount/tally.h"

struct utilization {
	struct op_plan plan; /* Holds the two counters. */
	/* Has a row for each of the job's CPUs, or none without the counters. */
	struct tally tally;
	OP_VEC(struct op_cpu_place) places; /* The core and socket of each of the job's CPUs. */
	struct all_cpu_times before;	    /* The last reading. */
};

/* Starts measuring the job's CPUs. `utilization` must be zeroed. */
struct op_error *utilization_open(struct utilization *utilization, const struct job *job);
/* Adds the utilization of each core and CPU since the last call to `block`. */
void utilization_add(struct utilization *utilization, struct op_count_block *block);
void utilization_close(struct utilization *utilization);
