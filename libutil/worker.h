/* A thread that runs jobs one at a time, in the order in which they were added. */
#pragma once

#include "libutil/base.h"

struct op_worker;

/* The thread blocks all signals. */
struct op_worker *op_worker_start(const char *thread_name);
/* Never waits for a job. May be called from any thread, and from a job. */
void op_worker_add(struct op_worker *worker, void (*run)(void *job), void *job);
/* Returns when the jobs that were added before it have run. */
void op_worker_wait(struct op_worker *worker);
/* Runs what is left, ends the thread and frees the worker. Accepts NULL. */
void op_worker_finish(struct op_worker *worker);
