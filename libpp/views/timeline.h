/*
 * A timeline shows a profile by intervals of time. Each interval has its CPU load and its leaders,
 * which are the applications, symbols or groups that had the most weight in it. `op_profile_group`
 * says what a group is.
 */
#pragma once

#include "libpp/model/profile.h"

#define OP_MOST_LEADERS 3

enum op_ranking { OP_TOP_APPLICATIONS, OP_TOP_SYMBOLS, OP_TOP_GROUPS, OP_RANKINGS };

struct op_leader {
	/* By the ranking: an image, a symbol, or a context that is in the group. */
	uint32_t number;
	uint64_t weight; /* It is 0 in the places after the last leader. */
};

struct op_timeline_row {
	const struct op_interval *interval;
	uint64_t samples, weight;
	/* The percentage of all the CPUs' time that was busy, or -1 if the event does not tell. */
	double load;
	double height; /* The length of the row's bar, from 0 to 1. The busiest row has 1. */
	struct op_leader leaders[OP_RANKINGS][OP_MOST_LEADERS];
};

/*
 * Returns a row for each of `profile->intervals`. Groups are ranked only with `by_group`. The
 * caller frees the array.
 */
struct op_timeline_row *op_timeline_rows(const struct op_profile *profile, bool by_group);
/*
 * Returns the name of the leader in a place, counted from 0, or NULL after the last leader. The
 * profile owns the name.
 */
const char *op_timeline_leader_name(struct op_profile *profile, const struct op_timeline_row *row,
				    enum op_ranking ranking, size_t place, bool whole_paths);

/* Computes the value of `row->load` from the row's interval, samples and weight. */
double op_timeline_load(const struct op_timeline_row *row, const struct op_event_info *event);
