/*
 * Internal to libdb: decides which segments to downsample next, and which need a roll-up. These are
 * pure functions of a census. `damaged` lists the segments that must be left alone.
 */
#pragma once

#include "libdb/retention/census.h"
#include "libdb/retention/coarsen.h"

/*
 * Sets the job's run to the oldest segments of the first tier that exceeds its share, or else to
 * the oldest of all. Returns false if those cannot be downsampled any further.
 */
bool op_tiers_choose(const struct op_census *census, const struct op_limits *limits,
		     const struct op_list *damaged, struct op_coarsening *job);

/* Sets the job's run to the newest segments that lack a roll-up. False if there are none. */
bool op_tiers_choose_rollup(const struct op_census *census, const struct op_limits *limits,
			    const struct op_list *damaged, struct op_coarsening *job,
			    enum op_rollup *rollup);
