/*
 * Internal to libpp. A filter applies the terms of a query's specification (query/spec.h) to the
 * groups of rows in each segment. It remembers what it refused, so that an empty selection can be
 * explained.
 */
#pragma once

#include "libpp/model/profile.h"
#include "libpp/query/select.h"

/* The cached result of testing one of the segment's images or contexts against the terms. */
struct op_cached_terms {
	op_term_set terms;
	bool is_known;	   /* False until the test has been made. */
	const char *owner; /* What `op_filter_owner` gives for a context, or NULL so far. */
};

/* To make a filter, zero it and set `profile`, which is borrowed. */
struct op_filter {
	struct op_profile *profile;
	struct op_holdings holdings; /* What was seen in all the segments so far. */
	/* For each event of the current segment, the terms that refuse it. */
	op_term_set events_refused[OP_MOST_EVENTS];
	/*
	 * For each of that segment's images, the terms that its path matches; and for each of its
	 * contexts, the terms that refuse it.
	 */
	OP_VEC(struct op_cached_terms) images, contexts;
};

/*
 * Makes `segment` the current one. Returns the position of its first selected event, or its count
 * of events if none is selected.
 */
size_t op_filter_begin(struct op_filter *filter, const struct op_segment *segment);
/*
 * Returns whether a group of rows in the current segment is selected. `context` is the segment's
 * number for their context, and `leaf` is the code that they are shown in. `owner` is the
 * application that they are shown under, or `leaf` again if they are shown under none.
 */
bool op_filter_selects(struct op_filter *filter, const struct op_segment *segment, uint32_t context,
		       struct op_code_id owner, struct op_code_id leaf);
/* Returns the interned name of a context's group, for a key that is a fact about a process. */
const char *op_filter_owner(struct op_filter *filter, const struct op_segment *segment,
			    uint32_t context);
void op_filter_deinit(struct op_filter *filter);
/* Returns the terms that refuse a group, with the arguments of `op_filter_selects`. */
op_term_set op_filter_refusals(struct op_filter *filter, const struct op_segment *segment,
			       uint32_t context, struct op_code_id owner, struct op_code_id leaf);
