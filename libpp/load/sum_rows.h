/* Internal to libpp: adds selected rows to a profile's, keeping as much as the query wants. */
#pragma once

#include "libpp/load/numbers.h"

/* The maker sets the first two members, which are borrowed, and later frees `index.slots`. */
struct op_row_sums {
	struct op_profile *profile;
	struct op_numbering *numbering;
	struct op_index index; /* Of the profile's rows. */
};

/* `key` has the profile's numbers for the group's context and for the image of its leaf. */
void op_sum_rows(struct op_row_sums *sums, struct op_profile_row key,
		 const struct op_context *labels, const struct op_group *group);
