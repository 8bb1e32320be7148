/*
 * Internal to libdb: sums consecutive segments into one that has longer windows. A merger is the
 * end of a reading: whatever a reader hands to it is added, with its table entries renumbered.
 */
#pragma once

#include "libdb/segment/listing.h"
#include "libdb/segment/reading.h"

struct op_merger;

/* The result has this grain, and its windows are merged to `window_ns`. */
struct op_merger *op_merger_new(enum op_grain grain, uint64_t window_ns, bool is_rollup);
void op_merger_free_at(struct op_merger **pointer);
#define OP_AUTO_MERGER OP_AUTO(op_merger_free_at)

/* Returns the reading that adds segments to the merge. */
struct op_reading op_merger_reading(struct op_merger *merger);
/*
 * Fails with EBADMSG unless the merge holds all that was stored from the sequence number `first` to
 * the end of `latest`, the segment that was read last.
 */
struct op_error *op_merger_check(const struct op_merger *merger, uint64_t first,
				 const struct op_segment_name *latest);
/* Whether another segment would make the merge take too much memory. */
bool op_merger_is_full(const struct op_merger *merger);
struct op_segment_name op_merger_name(const struct op_merger *merger);

/* Either of these ends the merge. The caller frees the roll-up's bytes. */
struct op_error *op_merger_write_segment(struct op_merger *merger, int set_dir);
struct op_buffer op_merger_encode_rollup(struct op_merger *merger);
