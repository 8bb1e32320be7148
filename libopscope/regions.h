/*
 * A region is the code between opscope_region_begin and opscope_region_end. Each thread has a tree
 * of the regions that it has entered, with the counts inside each. The trees last until the process
 * exits and writes its summary.
 */
#pragma once

#include "libopscope/internal.h"

#include <stdio.h>

struct region {
	char *name;
	struct region *parent, *first_child, *next; /* `next` is the next sibling. */
	/* The number of finished visits, their total elapsed time, and when the latest began. */
	uint64_t calls, real_ns, begun_ns;
	bool is_open; /* The thread is inside the region now. */
	/* For each event: the sum over finished visits, and the reading when the latest began. */
	struct op_count *total, *begun;
};

struct thread {
	pthread_mutex_t lock; /* It guards the tree, since another thread may write the summary. */
	struct thread *next;
	int tid;
	struct own_counters own;
	/* `current` is the innermost open region, or the nameless root. */
	struct region root, *current;
	unsigned depth, region_count; /* How many regions are open, and how many the tree has. */
};

/*
 * Writes the trees of a list of threads as JSON. `failure` says why the events could not be
 * counted, or is NULL. It takes each thread's lock, so it must run inside `own_call`.
 */
void write_summary(FILE *out, const struct op_plan *plan, struct thread *threads,
		   const char *failure);
