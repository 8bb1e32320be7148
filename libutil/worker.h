/* A worker is a thread that runs jobs one at a time, in the order in which they were added. */
#pragma once

#include "libutil/base.h"

struct op_worker;

/* Starts a worker, whose thread blocks all signals. The caller ends it with `op_worker_finish`. */
struct op_worker *op_worker_start(const char *thread_name);
/*
 * Queues `run(job)` and returns at once, with a ticket for `op_worker_await`. Any thread may call
 * this, and so may a job.
 */
uint64_t op_worker_add(struct op_worker *worker, void (*run)(void *job), void *job);
/* Waits at most `timeout_ns` for the job with this ticket, and returns whether it has run. */
bool op_worker_await(struct op_worker *worker, uint64_t ticket, uint64_t timeout_ns);
/* Returns how many jobs are queued or running. */
uint64_t op_worker_backlog(struct op_worker *worker);
/* Waits until the jobs that were added before this call have run. */
void op_worker_wait(struct op_worker *worker);
/* Runs the remaining jobs, ends the thread and frees the worker. Accepts NULL. */
void op_worker_finish(struct op_worker *worker);
