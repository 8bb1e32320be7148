/* Which windows a query's since: and until: select, and what those cover. */
#pragma once

#include "libpp/model/profile.h"

struct op_period {
	/*
	 * A bound's `text` is NULL unless it is a bookmark, which holds through steps of the clock.
	 */
	struct op_mark since, until;
	bool is_of_one_session; /* that of `until` */
	uint64_t interval_ns;	/* of a timeline */

	/* Of all that has been offered to it, selected or not. */
	uint64_t held_from_wall_ns, held_until_wall_ns;
	bool has_refused;
	OP_VEC(struct op_stretch) stretches; /* unbroken runs of the selected windows */
	uint8_t last_uuid[16];
};

/* Needs the profile's sources, in which it looks bookmarks up. */
struct op_error *op_period_init(struct op_period *period, struct op_profile *profile);
void op_period_deinit(struct op_period *period);

bool op_period_wants_segment(struct op_period *period, const struct op_outline *outline);
/* A window that overlaps the period is selected whole, and is added to the profile's coverage. */
bool op_period_take_window(struct op_period *period, struct op_profile *profile,
			   const struct op_header *header, const struct op_window *window);
/* Works out the gaps, after the last window. */
void op_period_finish(struct op_period *period, struct op_profile *profile);
struct op_error *op_period_explain_empty(const struct op_period *period,
					 const struct op_profile *profile);

/* For a source that has no sessions: just the two times, with bookmarks from the outlines. */
bool op_period_names_a_mark(const struct op_spec *spec);
struct op_error *op_period_bounds(const struct op_query *query, const struct op_outlines *outlines,
				  uint64_t *since_ns, uint64_t *until_ns);
