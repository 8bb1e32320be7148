/*
 * Internal to libdb: downsamples old segments by merging them into one segment of the next grain
 * (see enum op_grain). The totals of samples and weights stay exact.
 */
#pragma once

#include "libdb/segment/listing.h"

/*
 * Merges the first few of `names`, which must be consecutive and have the same grain and header
 * hash. It sets `*used` to how many it merged, and `*made` to the new segment's name. The caller
 * removes the merged segments.
 *
 * The error's errnum is EBADMSG if a segment is damaged or holds data that cannot be merged.
 * `*used` is then the position of that segment.
 */
struct op_error *op_coarsen(int set_dir, const struct op_segment_names *names, size_t *used,
			    struct op_segment_name *made);
