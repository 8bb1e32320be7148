/* A profile by intervals of time, each with its load and with what ran most in it. */
#pragma once

#include "libpp/model/profile.h"

#define OP_MOST_LEADERS 3

enum op_ranking { OP_TOP_APPLICATIONS, OP_TOP_SYMBOLS, OP_TOP_GROUPS, OP_RANKINGS };

struct op_leader {
	uint32_t number; /* of an image, a symbol, or a context in the group */
	uint64_t weight; /* 0 after the last */
};

struct op_timeline_row {
	const struct op_interval *interval;
	uint64_t samples, weight;
	double load;   /* percent of all the CPUs; negative if the event does not tell */
	double height; /* from 0 to 1, which is the busiest row */
	struct op_leader leaders[OP_RANKINGS][OP_MOST_LEADERS];
};

/*
 * A row for each of `profile->intervals`, with the top groups only `by_group` (see
 * `op_profile_group`). The caller frees the array.
 */
struct op_timeline_row *op_timeline_rows(const struct op_profile *profile, bool by_group);
/* The profile owns it. NULL after the last leader. */
const char *op_timeline_leader_name(struct op_profile *profile, const struct op_timeline_row *row,
				    enum op_ranking ranking, size_t place, bool whole_paths);

/* What goes into `row->load`, from its other members. */
double op_timeline_load(const struct op_timeline_row *row, const struct op_event_info *event);
