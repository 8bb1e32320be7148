/*
 * A period is the range of time that a query's since: and until: terms select. Each bound is a
 * wall-clock time or a bookmark. The period decides which segments and windows are read, and works
 * out the profile's coverage from the windows that it takes.
 */
#pragma once

#include "libpp/model/profile.h"

struct op_period {
	/*
	 * A bound's `text` is NULL unless it is a bookmark. Within the bookmark's own session,
	 * windows are compared with it by sequence number, so a step of the clock does not move the
	 * bound.
	 */
	struct op_mark since, until;
	bool is_of_one_session; /* Only windows of the session of `until` are selected. */
	uint64_t interval_ns;	/* The length of a timeline's intervals, given or chosen. */

	/* The range of all the segments and windows that were tested, selected or not. */
	uint64_t stored_from_wall_ns, stored_until_wall_ns;
	/* Some segment or window lay outside the period. */
	bool has_refused;
	OP_VEC(struct op_time_range) stretches; /* The unbroken runs of selected windows. */
	/*
	 * The session of the latest run. A step of the clock can be seen only within one session.
	 */
	uint8_t last_uuid[16];
};

/*
 * Sets up a zeroed period from the profile's query. The profile's sources must be open, because
 * bookmarks are looked up in them.
 */
struct op_error *op_period_init(struct op_period *period, struct op_profile *profile);
void op_period_deinit(struct op_period *period);

/* Returns whether the outlined segment overlaps the period, and so must be read. */
bool op_period_wants_segment(struct op_period *period, const struct op_outline *outline);
/* These two return whether all of a segment or a window lies within the period. */
bool op_period_holds_segment(const struct op_period *period, const struct op_outline *outline);
bool op_period_holds_window(const struct op_period *period, const struct op_header *header,
			    const struct op_window *window);
/* Returns about how much of the segment's recorded time lies within the period. */
uint64_t op_period_time_in(struct op_period *period, const struct op_outline *outline);
/*
 * Returns whether the window is selected, and if so adds it to the profile's coverage. A window
 * that only partly overlaps the period is selected whole.
 */
bool op_period_take_window(struct op_period *period, struct op_profile *profile,
			   const struct op_header *header, const struct op_window *window);
/* Works out the span and the gaps of the profile's coverage. Call it after the last window. */
void op_period_finish(struct op_period *period, struct op_profile *profile);
/* Makes the error for a period that has no samples. It says which times the session holds. */
struct op_error *op_period_explain_empty(const struct op_period *period,
					 const struct op_profile *profile);

/* Returns whether since: or until: names a bookmark. */
bool op_period_names_a_mark(const struct op_spec *spec);
/*
 * Resolves the query's bounds to wall-clock times, for a reader such as the fleet's that has no
 * session directory. Bookmarks are looked up in `outlines`. An absent bound is 0 or UINT64_MAX.
 */
struct op_error *op_period_bounds(const struct op_query *query, const struct op_outlines *outlines,
				  uint64_t *since_ns, uint64_t *until_ns);
