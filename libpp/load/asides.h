/*
 * Sums the rows of resources that are not part of a profile, but that a report states beside it
 * (struct op_asides). A zeroed structure is ready.
 */
#pragma once

#include "libpp/load/filter.h"

struct op_aside_sums {
	OP_VEC(struct op_measured) processes;
	struct op_index index;
};

/* Takes a group of a selected window. Returns true if it is only an aside, and is no row. */
bool op_take_aside(struct op_aside_sums *sums, struct op_filter *filter,
		   const struct op_segment *segment, const struct op_group *group);
void op_asides_finish(const struct op_aside_sums *sums, struct op_profile *profile);
void op_aside_sums_deinit(struct op_aside_sums *sums);
