/*
 * The off-CPU profiler. A wait is the time from when a thread leaves a CPU until it next runs, and
 * every wait is timed from the records of context switches. The thread's wake-up divides a wait in
 * two: the thread is asleep before it, and is waiting for a CPU after it.
 *
 * Copying a stack is costly, so a BPF program allows only so many copies a second. At each switch
 * it reports a "signature", a hash of where the thread is. A wait that has no copy gets the stack
 * that was last copied with the same signature. The profiler belongs to the recorder's thread.
 */
#pragma once

#include "librecord/tally/held.h"

/* A part of one wait, which lies in one window and has one state. */
struct op_wait_slice {
	uint32_t pid, tid;
	uint32_t cpu;	    /* The CPU on which the thread last ran. */
	uint64_t cgroup_id; /* It is 0 if it is unknown. */
	uint64_t until_ns;  /* When the slice ended. */
	uint64_t periods;   /* Its length, in units of OP_OFF_CPU_PERIOD_NS. */
	enum op_reason wait;
	struct op_held *stack; /* It is borrowed for the call, and is NULL for a kernel thread. */
};

struct op_waits;

/*
 * The pointers are borrowed. `stack_size` is how many bytes to read of the stack of a thread that
 * is already blocked. `count` is called with `context` for each slice.
 */
struct op_waits *op_waits_new(struct op_processes *processes, struct op_stacks *stacks,
			      size_t stack_size,
			      void (*count)(void *context, const struct op_wait_slice *slice),
			      void *context);
void op_waits_free(struct op_waits *waits); /* Accepts NULL. */

/* Takes a probe's record, a sample of the off-CPU event, or a FORK, EXIT or COMM record. */
void op_waits_feed(struct op_waits *waits, const struct op_record *record);
/*
 * Counts each unfinished wait up to `now_ns`. Call it before a window closes, so that a long wait
 * appears in every window that it spans.
 */
void op_waits_count_ongoing(struct op_waits *waits, uint64_t now_ns);
/*
 * Says that the records of switches start or stop arriving. At a start, the profiler reads from
 * /proc which threads are already blocked, and where.
 */
void op_waits_watch(struct op_waits *waits, bool on, uint64_t now_ns);
/*
 * Says that records between the two times are missing. The profiler forgets every thread, and
 * counts nothing until `op_waits_advance` has read /proc again.
 */
void op_waits_lose(struct op_waits *waits, uint64_t now_ns, uint64_t until_ns);
/* Call it periodically. It forgets old signatures, and restarts the profiler after a loss. */
void op_waits_advance(struct op_waits *waits, uint64_t now_ns);
