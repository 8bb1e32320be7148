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

/* The calling thread's last failure, with its remedy. It is valid until that thread's next. */
const char *opscope_error(void);
/* How many hardware events can be counted at once without taking turns. It may be 0. */
int opscope_num_counters(void);

/* Some events, counted in the thread that opens them. */
typedef struct opscope_set opscope_set;

/* `events` is a list as for ocount, such as "cycles,PAPI_TOT_INS". The set starts stopped. */
int opscope_open(const char *events, opscope_set **set);
void opscope_close(opscope_set *set); /* Accepts NULL. */
int opscope_size(const opscope_set *set);
const char *opscope_name(const opscope_set *set, int index); /* NULL if there is no such event. */

/* `values` has room for opscope_size() counts. A count that took turns is scaled. */
int opscope_start(opscope_set *set); /* From zero. */
int opscope_read(opscope_set *set, uint64_t *values);
int opscope_accumulate(opscope_set *set, uint64_t *values); /* Adds to them, and resets. */
int opscope_reset(opscope_set *set);
int opscope_stop(opscope_set *set, uint64_t *values); /* `values` may be NULL. */

/*
 * A thread's first call starts counting, and gives zeros. Later ones give the times and the count
 * since then, and the rate since the call before. Any of the results may be NULL.
 */
int opscope_rate(const char *event, double *real_seconds, double *cpu_seconds, uint64_t *count,
		 double *per_cpu_second);
int opscope_flops(double *real_seconds, double *cpu_seconds, uint64_t *operations, double *mflops);
int opscope_ipc(double *real_seconds, double *cpu_seconds, uint64_t *instructions, double *ipc);

/* They nest, in each thread. They do nothing unless OPSCOPE_OUTPUT names a file for the summary. */
int opscope_region_begin(const char *name);
int opscope_region_end(const char *name);

/* They have taken effect when they return. They do nothing unless operf, ocount or optrace started
 * the program. */
int opscope_mark(const char *text);
int opscope_pause(void);
int opscope_resume(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
