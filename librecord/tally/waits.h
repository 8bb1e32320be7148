/*
 * The off-CPU profile. Every wait is timed from the records of the thread's switches, and is told
 * apart at its wake-up: asleep before that, and waiting for a CPU after. A stack is copied for only
 * so many waits a second; the others have that of the last one from the same place.
 */
#pragma once

#include "librecord/tally/held.h"

struct op_wait_slice {
	uint32_t pid, tid, cpu;
	uint64_t cgroup_id, until_ns, periods; /* of OP_OFF_CPU_PERIOD_NS */
	enum op_wait wait;
	struct op_held *stack; /* may be NULL */
};

struct op_waits;

/* The arguments are borrowed. `count` is given each piece of a wait. */
struct op_waits *op_waits_new(struct op_processes *processes, struct op_stacks *stacks,
			      size_t stack_size,
			      void (*count)(void *context, const struct op_wait_slice *waited),
			      void *context);
void op_waits_free(struct op_waits *waits); /* Accepts NULL. */

/* A probe's record, a sample of the off-CPU event, or a FORK, EXIT or COMM. */
void op_waits_feed(struct op_waits *waits, const struct op_record *record);
/* Counts the waits that are going on, up to now, so that a long one is in each window it spans. */
void op_waits_count_ongoing(struct op_waits *waits, uint64_t now_ns);
/* Records start or stop coming. At the start, /proc tells which threads are blocked, and where. */
void op_waits_watch(struct op_waits *waits, bool on, uint64_t now_ns);
/* Some records between the two times are missing, so that time is left out. */
void op_waits_lose(struct op_waits *waits, uint64_t now_ns, uint64_t until_ns);
void op_waits_advance(struct op_waits *waits, uint64_t now_ns);
