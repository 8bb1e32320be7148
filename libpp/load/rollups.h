/*
 * Internal to libpp: decides whether a report reads roll-ups (see libdb/segment/outline.h). A
 * period that holds little data is read as it is stored. A larger one is read from the roll-ups of
 * the segments that lie wholly within it. The others, at its two ends and in the journal, are
 * folded as they are read. So the totals are those of the exact period, and a long period takes
 * little more time than a short one.
 */
#pragma once

#include "libpp/load/period.h"

/* With a zeroed plan, everything is read as it is stored. */
struct op_rollup_plan {
	struct op_period *period; /* Borrowed. */
	bool is_on;
	bool has_timeline;
	size_t most_interval_rows; /* See thinning.h. It is 0 if there is no limit. */
};

/* It may lengthen the period's interval, unless the user chose that, to one that roll-ups serve. */
struct op_error *op_rollup_plan_make(struct op_rollup_plan *plan, struct op_period *period,
				     const struct op_profile *profile);
/* These two are for `op_reading.rollups` and `op_reading.takes_long_rollup`. */
unsigned op_rollup_plan_usable(const struct op_rollup_plan *plan, const struct op_outline *outline);
bool op_rollup_plan_takes(const struct op_rollup_plan *plan, const struct op_segment *rollup);
/* As `op_samples_read`, but it folds what has no usable roll-up, if the plan is on. */
struct op_error *op_rollup_plan_read(struct op_rollup_plan *plan, int images_dir, int set_dir,
				     const char *set_path, const struct op_reading *reading);
/*
 * Whether a profile that was read from roll-ups should be read again without them. Paths are folded
 * by their share of the whole machine, so a small part of it would be nearly all [folded].
 */
bool op_deserves_exact_reading(const struct op_profile *profile);
