/* A plan's events, open on one task or one CPU. Not thread-safe. */
#pragma once

#include "libpmu/counting/plan.h"

struct op_counting {
	int tid, cpu;	     /* one of them is -1; a `tid` of 0 is the calling thread */
	bool with_offspring; /* threads and processes that start later */
	bool from_exec;
	/* Events are put in as few groups as fit, so that one call reads them, or none. */
	bool is_for_self;
};

struct op_counter_group {
	OP_VEC(struct op_counter {
		int fd;
		uint32_t event;
		bool is_for_one_type; /* of core, so it is scaled to the task's time on those */
		struct perf_event_mmap_page *page; /* for reading with no system call; or NULL */
	}) members;
	uint32_t number; /* the user's group, or 0 */
	uint32_t pmu;	 /* a hardware group has only one */
	int cpu;
	bool is_hardware;
	bool is_clock; /* it has no event, and tells how long the task was on one CPU of `pmu` */
};

struct op_counters {
	OP_VEC(struct op_counter_group) groups;
	size_t event_count;

	bool has_pages;
};

/* They start stopped, unless an exec is to start them. The error's errnum is ESRCH if the task is
 * gone. */
struct op_error *op_counters_open(struct op_counters *counters, const struct op_plan *plan,
				  const struct op_counting *how);
void op_counters_close(struct op_counters *counters);
void op_counters_enable(const struct op_counters *counters, bool on);
/* The totals so far, for each of the plan's events. Sets errno if it returns false. */
bool op_counters_read(const struct op_counters *counters, struct op_count *counts);

/* What the kernel gives for a group. */
struct op_reading {
	uint64_t count, enabled_ns, running_ns, values[OP_MOST_COUNTED];
};

/* The descriptor of which one reading is all the plan's events, in order; or -1. */
int op_counters_lone_group(const struct op_counters *counters);

/*
 * In self_read.c. Only for the thread that is counted, in the process that opened them. False if
 * the kernel does not allow it just now.
 */
bool op_counters_read_own(const struct op_counters *counters, struct op_count *counts);
