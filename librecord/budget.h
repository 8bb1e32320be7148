/*
 * The policy by which the daemon keeps to its budget. It is arithmetic only: the caller measures
 * the cost every second or so, and applies the detail that results.
 *
 * The CPU budget is a rate. Whatever is spent above that rate becomes debt, and spending less pays
 * the debt off, and then saves up some credit. A small debt has no consequence either. Each
 * further step of debt brings the next economy (libdb/format/economy.h), and the economy ends when
 * its step has been paid off. So over time the cost averages out at the budget, unless even the
 * last step cannot meet the budget.
 *
 * Some costs are not lessened by any economy: loading BPF programs, and the hooks of resources,
 * which limit themselves (resource/duty.h). They are "deferred": they become debt only gradually,
 * at a share of the budget, so that they cut no stacks to no purpose. Before any stack is cut, the
 * hooks are "squeezed": that share shrinks, which costs their estimates precision, and the waits
 * their wakers.
 *
 * Memory near its limit first makes the daemon drop its caches. If that does not help, the same
 * economies follow, except for the lower rate.
 */
#pragma once

#include "librecord/unwind/detail.h"

#define OP_DEFERRED_SHARE 0.5

/* The caller sets the first four fields, and zeroes the rest. */
struct op_budget {
	double cpus;	/* How many CPUs may be kept busy, such as 0.02; 0 for no limit. */
	uint64_t bytes; /* The limit on memory; 0 for none. */
	uint32_t useful_economies; /* Those that would save anything in this recording. */
	unsigned most_halvings;	   /* How often the rate may be halved. */

	/* The debt, as the time in which the budget would pay it off. Credit is negative. */
	double debt_seconds;
	double deferred_ns; /* CPU time that has yet to become debt. */
	bool squeezes_hooks;
	/* How many steps each limit asks for. Each economy is one step, and so is each halving. */
	unsigned cpu_steps, memory_steps;
	uint64_t short_of_memory_ns; /* For how long memory has been near its limit. */
	uint64_t next_drop_ns;	     /* How much time must pass before caches are dropped again. */
	uint64_t enough_memory_ns;   /* The time since the last shortage or step back. */
	unsigned futile_drops;	     /* How many drops in a row have not ended the shortage. */
};

/* What was measured since the previous update. */
struct op_spending {
	uint64_t elapsed_ns, cpu_ns;
	uint64_t bytes;		/* The memory that is in use now. */
	uint64_t deferrable_ns; /* The part of `cpu_ns` that may be deferred. */
};

/* Takes a measurement into account, and returns whether caches should be dropped now. */
bool op_budget_update(struct op_budget *budget, struct op_spending spending);
struct op_detail op_budget_detail(const struct op_budget *budget);
/* Returns how soon the next update is due. */
uint64_t op_budget_interval_ns(const struct op_budget *budget);

/* Returns the limit on memory that "auto" stands for. */
static inline uint64_t op_budget_auto_bytes(uint64_t cpu_count)
{
	return (128 + 2 * cpu_count) * OP_MIB;
}
