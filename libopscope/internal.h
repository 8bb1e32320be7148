/* What the parts of libopscope share. */
#pragma once

#include "libopscope/opscope.h"
#include "libpmu/counters.h"

#include <pthread.h>

/* Keeps the error for opscope_error(), frees it, and returns its code; 0 for NULL. */
int own_result(struct op_error *err);
int own_missing(const char *what);
/* One at a time, because libpfm4 is not thread-safe. */
struct op_error *own_make_plan(struct op_plan *plan, const char *events);

/* Counters on one thread. */
struct own_counters {
	struct op_counters counters;
	pthread_t thread;
	unsigned forks; /* as of their opening; a child has neither their pages nor their thread */
};

extern unsigned own_forks; /* changed only in a new child, which has one thread */

struct op_error *own_counters_open(struct own_counters *own, const struct op_plan *plan);
void own_counters_close(struct own_counters *own);

static inline bool own_counters_read(const struct own_counters *own, struct op_count *counts)
{
	return (own->counters.has_pages && own->forks == own_forks &&
		pthread_equal(own->thread, pthread_self()) &&
		op_counters_read_own(&own->counters, counts)) ||
	       op_counters_read(&own->counters, counts);
}

static inline uint64_t whole_value(struct op_value value)
{
	return value.number > 0 ? (uint64_t)(value.number + 0.5L) : 0;
}
