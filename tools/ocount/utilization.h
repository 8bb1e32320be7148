/*
 * How busy each hardware thread was: its unhalted reference cycles against the time-stamp counter
 * or, without those, the scheduler's account. A core's figure is the mean of its threads'.
 */
#pragma once

#include "tools/ocount/tally.h"

struct cpu_times {
	uint64_t user, kernel, all; /* in clock ticks */
};

struct utilization {
	struct op_plan plan;
	struct tally tally; /* has a row for each of the job's CPUs, if the counters are there */
	OP_VEC(struct op_cpu_place) places;
	OP_VEC(struct cpu_times) before; /* by CPU number */
};

struct op_error *utilization_open(struct utilization *utilization, const struct job *job);
void utilization_add(struct utilization *utilization,
		     struct op_count_block *block); /* Since the last time. */
void utilization_close(struct utilization *utilization);
