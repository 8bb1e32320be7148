/*
 * An economy is a kind of detail that the daemon gives up to stay within its budget of CPU time and
 * memory. Each window records the economies that were in force during it, so that a report can
 * name them.
 */
#pragma once

#include "libutil/base.h"

/* These are bits, in the order in which the daemon resorts to them. The numbers are stored. */
enum op_economy {
	OP_ECONOMY_NO_COPIES = 1, /* Copies of binaries are postponed. */
	/* New processes are noticed later, so a short-lived one's files may be gone by then. */
	OP_ECONOMY_SLOW_POLLING = 2,
	OP_ECONOMY_NO_NEW_RULES = 4, /* A stack is cut at code whose unwind rule is not cached. */
	OP_ECONOMY_SHORT_STACKS = 8, /* Only the top of each stack is unwound. */
	OP_ECONOMY_SOME_STACKS = 16, /* Most samples get no callers. */
	OP_ECONOMY_LOWER_RATE = 32,  /* Fewer samples are taken, and each counts as several. */
	/* The hooks of a resource are attached only for slices of time. They decide that
	   themselves. */
	OP_ECONOMY_PART_TIME = 64,
};

/* Returns a phrase that lists a set of economies. The caller frees it. */
char *op_describe_economies(uint32_t economies);
