/* The regions that each thread has been through: a tree of names, with what was counted inside
 * each. */
#pragma once

#include "libopscope/internal.h"

#include <stdio.h>

struct region {
	char *name;
	struct region *parent, *first_child, *next;
	uint64_t calls, real_ns, begun_ns;
	bool is_open;
	struct op_count *total, *begun; /* one for each event */
};

struct thread {
	pthread_mutex_t lock; /* against the summary, which another thread may write */
	struct thread *next;
	int tid;
	struct own_counters own;
	struct region root, *current;
	unsigned depth, region_count;
};

/* In summary.c. It takes each thread's lock. */
void write_summary(FILE *out, const struct op_plan *plan, struct thread *threads,
		   const char *failure);
