/* What the parts of libopscope share. */
#pragma once

#include "libctl/notebook.h"
#include "libopscope/opscope.h"
#include "libpmu/counting/counters.h"

#include <pthread.h>

#define OWN_LONGEST_ERROR 512

/*
 * Does the work of a public function, and returns its code. It keeps the error for opscope_error().
 * The thread cannot be cancelled meanwhile. If memory runs out, the work is left where it stood,
 * and the locks that it took are released.
 */
int own_call(struct op_error *(*work)(void *context), void *context);
void own_lock(pthread_mutex_t *lock);	   /* Only inside such a call, and at most two deep. */
void own_unlock(void);			   /* The one that was taken last. */
bool own_lock_soon(pthread_mutex_t *lock); /* Gives up after a moment. */
int own_refuse(int errnum, const char *format, ...) OP_PRINTF(2);
/* One at a time, because libpfm4 is not thread-safe. */
struct op_error *own_make_plan(struct op_plan *plan, const char *events);

/* Counters on one thread. */
struct own_counters {
	struct op_counters counters;
	pthread_t thread;
	unsigned forks; /* as of their opening; a child has neither their pages nor their thread */
};

extern struct op_notebook own_notebook; /* of the optrace that started the program, if any */
extern unsigned own_forks;		/* changed only in a new child, which has one thread */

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
