/*
 * libopscope: counters, regions and bookmarks inside a program. See libopscope(3).
 *
 * Every function is thread-safe, and none prints or exits. One that returns int gives 0, or a
 * count, on success. Otherwise it gives a negative errno, and opscope_error() says what went wrong.
 */
#ifndef OPSCOPE_H
#define OPSCOPE_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Describes the calling thread's last failure. The text is valid until that thread fails again. */
const char *opscope_error(void);
/* Returns how many hardware events can be counted at once without multiplexing. It may be 0. */
int opscope_num_counters(void);

/* A set of events, which are counted in the thread that opens the set. */
typedef struct opscope_set opscope_set;

/*
 * Opens a set, which starts stopped and which the caller closes. `events` is a list as for ocount,
 * such as "cycles,PAPI_TOT_INS".
 */
int opscope_open(const char *events, opscope_set **set);
void opscope_close(opscope_set *set); /* Accepts NULL. */
/* Returns the number of events in the set. */
int opscope_size(const opscope_set *set);
/* Returns an event's name, which lasts as long as the set, or NULL if `index` is out of range. */
const char *opscope_name(const opscope_set *set, int index);

/* Starts counting from zero. */
int opscope_start(opscope_set *set);
/*
 * Gets the counts since the last start or reset. `values` must have room for opscope_size() counts,
 * here and below. The count of a multiplexed event is scaled up to the whole time.
 */
int opscope_read(opscope_set *set, uint64_t *values);
/* Adds the counts to `values`, and resets them. */
int opscope_accumulate(opscope_set *set, uint64_t *values);
/* Sets the counts to zero, and neither starts nor stops the set. */
int opscope_reset(opscope_set *set);
/* Stops counting, and gets the counts unless `values` is NULL. */
int opscope_stop(opscope_set *set, uint64_t *values);

/*
 * A thread's first call of one of these starts counting, and gives zeros. Each later call gives the
 * times and the count since the first, and the rate since the previous call. Any of the pointers to
 * results may be NULL.
 */
int opscope_rate(const char *event, double *real_seconds, double *cpu_seconds, uint64_t *count,
		 double *per_cpu_second);
int opscope_flops(double *real_seconds, double *cpu_seconds, uint64_t *operations, double *mflops);
int opscope_ipc(double *real_seconds, double *cpu_seconds, uint64_t *instructions, double *ipc);

/*
 * These mark a named region of code. Regions nest, within each thread. They are counted if
 * OPSCOPE_OUTPUT names a file for the summary, and traced if optrace started the program.
 */
int opscope_region_begin(const char *name);
int opscope_region_end(const char *name);

/*
 * These add a bookmark to the recording, pause it and resume it. They have taken effect when they
 * return. They do nothing unless operf, ocount or optrace started the program.
 */
int opscope_mark(const char *text);
int opscope_pause(void);
int opscope_resume(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
