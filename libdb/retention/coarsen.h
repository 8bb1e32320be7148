/* Internal to libdb: makes old segments smaller, and keeps their totals exact. */
#pragma once

#include "libdb/segment/listing.h"

/*
 * Writes a segment of the next grain in place of the first few of `names`, which follow each other
 * and are alike. It sets `*used` and `*made`, and leaves it to the caller to remove those that it
 * used. The error's errnum is EBADMSG if one is damaged or holds what cannot be merged: `*used`
 * then counts those before it.
 */
struct op_error *op_coarsen(int set_dir, const struct op_segment_names *names, size_t *used,
			    struct op_segment_name *made);
