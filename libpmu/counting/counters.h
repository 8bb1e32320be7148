/*
 * Opens a plan's events on one task or one CPU, and reads their counts. A counter is one open
 * event. A group is a set of counters that the kernel schedules together, and that one read() of
 * the first, its leader, reads. Not thread-safe.
 */
#pragma once

#include "libpmu/counting/plan.h"

/* What to count. */
struct op_counting {
	int tid, cpu;	     /* One of the two is -1. A `tid` of 0 is the calling thread. */
	bool with_offspring; /* Threads and processes that the task starts later are counted too. */
	bool from_exec;	     /* Counting starts when the task calls exec. */
	/*
	 * The thread counts itself. Its events are packed into as few groups as fit, so that
	 * reading them takes one system call, or none.
	 */
	bool is_for_self;
};

struct op_counter_group {
	OP_VEC(struct op_counter {
		int fd;
		uint32_t event; /* An index into the plan's events. */
		/* Only one core type has the event, so it is scaled to the task's time there. */
		bool is_for_one_type;
		/* The kernel's page for reading the counter with no system call, or NULL. */
		struct perf_event_mmap_page *page;
	}) members;
	uint32_t number;  /* The events' `group`, or 0 if they need not be together. */
	uint32_t pmu;	  /* The core PMU's type on a hybrid processor; otherwise 0. */
	int cpu;	  /* The only CPU on which the group counts, or -1. */
	bool is_hardware; /* Its leader needs one of a core's counters. */
	/* The group counts none of the plan's events, but the task's time on one CPU of `pmu`. */
	bool is_clock;
};

struct op_counters {
	OP_VEC(struct op_counter_group) groups; /* The clocks come last. */
	size_t event_count;			/* How many events the plan has. */

	bool has_pages; /* There is one group, and `op_counters_read_own` may be able to read it. */
};

/*
 * Opens the counters, stopped. The caller closes them, unless this fails. The error's errnum is
 * ESRCH if the task is gone.
 */
struct op_error *op_counters_open(struct op_counters *counters, const struct op_plan *plan,
				  const struct op_counting *how);
void op_counters_close(struct op_counters *counters);
void op_counters_enable(const struct op_counters *counters, bool on);
/* Gets the totals so far, one for each of the plan's events. A failure sets errno. */
bool op_counters_read(const struct op_counters *counters, struct op_count *counts);

/* What read() gives for a group. `count` is the number of its members. */
struct op_group_reading {
	uint64_t count, enabled_ns, running_ns, values[OP_MOST_COUNTED];
};

/* If one read() gives all the plan's events in order, returns the descriptor to read; else -1. */
int op_counters_single_group(const struct op_counters *counters);

/*
 * Does what `op_counters_read` does, with no system call. Only the counted thread may call it, and
 * only in the process that opened the counters. Returns false if the kernel does not allow such a
 * read just now.
 */
bool op_counters_read_own(const struct op_counters *counters, struct op_count *counts);
