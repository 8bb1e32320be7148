/*
 * A hook runs at every page fault or switch, whether or not that becomes a sample. So on a machine
 * with very many of those, the hooks could exceed the budget by themselves. This policy then has
 * the dearest groups attached for only a "slice" at the end of each cycle, and their weights scaled
 * up. It is a pure function of what it is told.
 */
#pragma once

#include "bpf/programs/resource_record.h"
#include "libutil/base.h"

#define OP_SQUEEZE 0.25 /* While the hooks are squeezed, their budget is multiplied by this. */

/* The owner sets the first four members, and leaves the rest zero. */
struct op_duty {
	double cpus; /* The hooks' budget, as a number of CPUs; 0 for none. */
	unsigned cpu_count;
	uint64_t cycle_ns;
	bool is_squeezed; /* The rest of the daemon is short of time, so no burst is allowed. */

	double debt_seconds; /* What has been spent beyond the budget, in seconds of the budget. */
	bool is_limited;
	uint64_t updated_ns;
	struct op_group_duty {
		uint32_t scale;	      /* What the group is to be attached with now, or 0. */
		unsigned halvings;    /* Its slice is the cycle, halved so often. */
		double cpus;	      /* What it last cost while it was attached. */
		uint64_t spent_ns;    /* Its CPU time at the last update. */
		uint64_t detached_ns; /* When its last slice ended. */
		uint64_t slice_end_ns;
	} groups[OP_HOOK_GROUPS];
};

/* Has every group attached from `now_ns` on. `spent_ns` is each group's CPU time so far. */
void op_duty_begin(struct op_duty *duty, uint64_t now_ns, const uint64_t spent_ns[OP_HOOK_GROUPS]);
/*
 * Sets each group's `scale`, and returns the time by which to call this again. The present cycle
 * ends at `cycle_end_ns`.
 */
uint64_t op_duty_update(struct op_duty *duty, uint64_t now_ns, uint64_t cycle_end_ns,
			const uint64_t spent_ns[OP_HOOK_GROUPS]);
