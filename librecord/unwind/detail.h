/* How much detail a recording takes. The daemon lowers it to stay within its budget. */
#pragma once

#include "libdb/format/economy.h"
#include "libdb/format/event.h"

/* OP_ECONOMY_SHORT_STACKS keeps this much of a stack copy. */
#define OP_SHORT_STACK_BYTES (4 * OP_KIB)
#define OP_SAMPLES_PER_STACK 8 /* With OP_ECONOMY_SOME_STACKS, one in so many has its callers. */

/* A zeroed struct is full detail. */
struct op_detail {
	uint32_t economies; /* A set of enum op_economy. */
	/* How often the rate has been halved. Each halving doubles what a sample counts as. */
	unsigned rate_halvings;
	bool squeezes_hooks; /* The hooks of resources get less of the budget; see budget.h. */
};

/* Returns what so many samples count as. Only events of CPU time have their rate lowered. */
static inline uint64_t op_samples_at_full_rate(struct op_detail detail, enum op_event_kind kind,
					       uint64_t samples)
{
	return kind == OP_EVENT_CPU ? samples << detail.rate_halvings : samples;
}
