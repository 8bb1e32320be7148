/*
 * What the files of libopscope share. Names that start with `own_` are private to the library,
 * which runs inside other people's programs, and so must never print, exit or abort.
 */
#pragma once

#include "libctl/notebook.h"
#include "libopscope/opscope.h"
#include "libpmu/counting/counters.h"

#include <pthread.h>

#define OWN_LONGEST_ERROR 512

/*
 * Runs `work` for a public function, and returns 0 or a negative errno. The error's text is kept
 * for opscope_error(). The thread cannot be cancelled meanwhile. If memory runs out, the work is
 * abandoned where it stood, and the locks that it took with `own_lock` are released.
 */
int own_call(struct op_error *(*work)(void *context), void *context);
/* Takes a lock. It may be used only inside `own_call`, and for at most two locks at a time. */
void own_lock(pthread_mutex_t *lock);
/* Releases the lock that was taken last. */
void own_unlock(void);
/* Works as `own_lock` does, but gives up and returns false after about 200 ms. */
bool own_lock_soon(pthread_mutex_t *lock);
/* Sets the text of opscope_error(), and returns `-errnum`. */
int own_refuse(int errnum, const char *format, ...) OP_PRINTF(2);
/*
 * Fills a zeroed plan from a list of events, under a lock, because libpfm4 is not thread-safe. It
 * may be used only inside `own_call`. The caller releases the plan, also after an error.
 */
struct op_error *own_make_plan(struct op_plan *plan, const char *events);

/* The counters of one thread. */
struct own_counters {
	struct op_counters counters;
	pthread_t thread; /* The thread that opened them, and that they count. */
	/*
	 * The value of `own_forks` when they were opened. If that has changed, this process is a
	 * child, which has neither their mapped pages nor their thread.
	 */
	unsigned forks;
};

/* The memory that is shared with the optrace that started the program, if one did. */
extern struct op_notebook own_notebook;
/* It grows by one in the child of each fork. A new child has one thread, so no lock is needed. */
extern unsigned own_forks;

/* Opens the plan's events on the calling thread, stopped. */
struct op_error *own_counters_open(struct own_counters *own, const struct op_plan *plan);
void own_counters_close(struct own_counters *own);

/* Reads the counts, with no system call where that is possible. A failure sets errno. */
static inline bool own_counters_read(const struct own_counters *own, struct op_count *counts)
{
	return (own->counters.has_pages && own->forks == own_forks &&
		pthread_equal(own->thread, pthread_self()) &&
		op_counters_read_own(&own->counters, counts)) ||
	       op_counters_read(&own->counters, counts);
}

/* Rounds a value to a whole number. A negative value gives 0. */
static inline uint64_t whole_value(struct op_value value)
{
	return value.number > 0 ? (uint64_t)(value.number + 0.5L) : 0;
}
