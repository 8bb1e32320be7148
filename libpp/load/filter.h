/*
 * Internal to libpp: applies a query's terms to the groups of rows in each segment, and remembers
 * what it refused, so that an empty selection can be explained.
 */
#pragma once

#include "libpp/model/profile.h"
#include "libpp/query/select.h"

/* What is known of one of the segment's images or contexts. */
struct op_verdict_cache {
	op_term_set terms;
	bool is_known;
};

/* Zeroed but for the profile, which is borrowed. */
struct op_filter {
	struct op_profile *profile;
	struct op_holdings holdings;
	/* Of the current segment: the terms that refuse each event; */
	op_term_set events_refused[OP_MOST_EVENTS];
	/* the terms that each image's path matches; and those that refuse each context. */
	OP_VEC(struct op_verdict_cache) images, contexts;
};

/* Turns to a segment. Returns the first of its events that is selected, or the count of them. */
size_t op_filter_begin(struct op_filter *filter, const struct op_segment *segment);
/*
 * Whether rows of this context are selected. `leaf` is the code that they are shown in, and `owner`
 * the application that they are shown under, or the leaf again.
 */
bool op_filter_selects(struct op_filter *filter, const struct op_segment *segment, uint32_t context,
		       struct op_code_id owner, struct op_code_id leaf);
void op_filter_deinit(struct op_filter *filter);
