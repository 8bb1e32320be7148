/*
 * Internal to libpp: bounds the rows of a timeline with stacks, which the HTML page is made from.
 *
 * Each interval has its own row for every common call path, and a long period would have millions.
 * So an interval that has been read is thinned: it is folded as libdb/segment/fold.h describes, by
 * a share that is doubled until the interval has no more than its part of the rows.
 */
#pragma once

#include "libpp/load/sum_rows.h"

/* The caller sets the first three members, and zeroes the rest. The two pointers are borrowed. */
struct op_thinning {
	struct op_row_sums *sums;
	struct op_index *context_index; /* It finds the profile's contexts. */
	size_t most_rows;		/* The limit for each interval; 0 turns thinning off. */
	uint32_t intervals;		/* How many intervals have been thinned. */
	struct op_profile_rows done;	/* Their rows. The owner frees the array. */
};

/* Takes the rows of the intervals before `end` out of the profile, and thins them. */
void op_thin_until(struct op_thinning *thinning, uint32_t end);
/* Thins the remaining intervals, and gives the profile all its rows back. */
void op_thinning_finish(struct op_thinning *thinning);
