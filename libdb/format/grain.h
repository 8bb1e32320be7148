/*
 * A grain says how far a segment has been downsampled to fit the limit on size. History passes
 * through four tiers, each with a share of the room, and every grain belongs to one of them.
 *
 * A folded segment keeps functions rather than addresses, and has its rare call paths folded into
 * their nearest common caller. Its totals are exact. See libdb/segment/fold.h.
 */
#pragma once

#include "libutil/base.h"

/* The numbers are stored. A segment takes the place of those in its range with a lower number. */
enum op_grain {
	OP_GRAIN_RECORDED,
	OP_GRAIN_MERGED,
	OP_GRAIN_LEAVES, /* Only format 1 has these two, which dropped all callers. */
	OP_GRAIN_HOURS,
	OP_GRAIN_FOLDED,
	OP_GRAIN_FOLDED_HOURS,
	OP_GRAIN_COUNT,
};

#define OP_TIERS 4

struct op_grain_info {
	const char *name;	 /* As JSON and CSV spell it. */
	const char *description; /* For a list of what is stored. */
	const char *step;	 /* For the log, when a segment has reached this grain. */
	uint64_t window_ns;	 /* The length that windows are merged to; 0 if they are not. */
	unsigned tier;
	enum op_grain next; /* What it is downsampled to; 0 in the last tier. */
	bool is_folded;
};

/* The row for a stored number. That of a later release is taken for the coarsest known. */
const struct op_grain_info *op_grain_info(uint64_t grain);
