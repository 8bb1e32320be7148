/* How much detail a recording takes. The daemon lowers it to stay within its budget. */
#pragma once

#include "libdb/format/economy.h"

#define OP_SHORT_STACK_BYTES                                                                       \
	(4 * OP_KIB)	       /* What OP_ECONOMY_SHORT_STACKS keeps of a stack copy.              \
				*/
#define OP_SAMPLES_PER_STACK 8 /* With OP_ECONOMY_SOME_STACKS, one in so many has its callers. */

/* A zeroed struct is full detail. */
struct op_detail {
	uint32_t economies; /* A set of enum op_economy. */
	/* How often the rate has been halved. Each halving doubles what a sample counts as. */
	unsigned rate_halvings;
};
