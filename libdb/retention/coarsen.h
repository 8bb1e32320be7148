/*
 * Internal to libdb: downsamples segments. It merges old ones into one of the next grain (see
 * grain.h), and makes roll-ups (see outline.h). The totals of samples and weights stay exact.
 */
#pragma once

#include "libdb/segment/functions.h"
#include "libdb/segment/outline.h"

struct op_coarsening {
	/* Consecutive segments with the same grain and header hash. */
	const struct op_outline *run;
	size_t count;
	/*
	 * How many segments on each side of the run, in the same array, share an hour with it. A
	 * path that is common in one of those is kept in the run too, so that it is whole for that
	 * hour.
	 */
	size_t before, after;
	op_finder_maker *new_finder; /* With NULL, addresses are kept as they are. */
	int images_dir;
};

/*
 * Merges the first few segments of the run. It sets `*used` to how many it merged, and `*made` to
 * the new segment's name. The caller removes the merged segments.
 *
 * The error's errnum is EBADMSG if a segment is damaged or holds data that cannot be merged.
 * `*used` is then the position of that segment.
 */
struct op_error *op_coarsen(int set_dir, const struct op_coarsening *job, size_t *used,
			    struct op_segment_name *made);
/* Writes a roll-up of the run into its first segment. It fails in the same way. */
struct op_error *op_roll_up(int set_dir, const struct op_coarsening *job, enum op_rollup rollup,
			    size_t *used);
