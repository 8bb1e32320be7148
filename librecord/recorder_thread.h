/*
 * The thread on which a live recording runs its recorder. Between its jobs it counts the parked
 * samples (tally/counter.h) as their unwind rules arrive, and it holds a flush back until the
 * samples from before the flush have been counted.
 */
#pragma once

#include "librecord/recorder.h"

struct op_recorder_thread;

/* Starts the thread, which borrows the recorder until `op_recorder_thread_finish`. */
struct op_recorder_thread *op_recorder_thread_start(struct op_recorder *recorder);
/* Runs the remaining jobs, and frees the thread. */
void op_recorder_thread_finish(struct op_recorder_thread *thread);
/* Queues `run(job)`, and returns its ticket. Any thread may call this. */
uint64_t op_recorder_thread_add(struct op_recorder_thread *thread, void (*run)(void *job),
				void *job);
/* Waits at most `timeout_ns` for the job with this ticket, and returns whether it has run. */
bool op_recorder_thread_await(struct op_recorder_thread *thread, uint64_t ticket,
			      uint64_t timeout_ns);
/* Waits until the jobs that were added before this call have run. */
void op_recorder_thread_wait(struct op_recorder_thread *thread);

/* The arguments of `op_recorder_flush`, and a bookmark. */
struct op_flush_order {
	enum op_flush how;
	op_store_done *done;
	void *context;
	const char *mark; /* It is borrowed until `done` is called, and may be NULL. */
};

/* Only a job may make the following calls. */

/* Counts the parked samples that are ready, and queues a job that waits for the others. */
void op_recorder_thread_follow_parked(struct op_recorder_thread *thread);
/* Flushes once no earlier sample is parked. Only one flush may be under way at a time. */
void op_recorder_thread_flush(struct op_recorder_thread *thread, struct op_flush_order order);
