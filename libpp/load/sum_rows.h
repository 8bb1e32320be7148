/*
 * Internal to libpp: adds a segment's selected rows to the profile's rows. It keeps only the detail
 * that the query asks for (image, symbol, place, stack or data), so rows that differ in anything
 * else add up.
 */
#pragma once

#include "libpp/load/numbers.h"

/* The caller sets the first two members, which are borrowed, and later frees `index.slots`. */
struct op_row_sums {
	struct op_profile *profile;
	struct op_numbering *numbering;
	struct op_index index; /* It finds the profile's rows by their keys. */
	/*
	 * This is the stored leaf of the row that is being added, if the view shows frames that the
	 * leaf has called. Otherwise it is zeroed.
	 */
	struct op_node stored_leaf;
};

/*
 * Adds one group's rows. In `key`, the caller sets the profile's numbers for the group's context
 * and for the image of its leaf, and zeroes the rest. `labels` is the group's stored context.
 */
void op_sum_rows(struct op_row_sums *sums, struct op_profile_row key,
		 const struct op_context *labels, const struct op_group *group);
