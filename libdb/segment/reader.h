/*
 * Reads a set of samples, such as samples/current. A reader takes no lock, and sees each window
 * once and whole, even while a recorder appends, seals and merges. Damage loses only the block that
 * it is in.
 */
#pragma once

#include "libdb/segment/outline.h"
#include "libdb/segment/reading.h"

/*
 * Reads every segment of a set in order, and the journal last. `set_dir` is the open directory, and
 * `set_path` is its name for messages. The error's errnum is ESTALE if a segment that was read has
 * since been merged with one that was not; the caller must then start again.
 */
struct op_error *op_samples_read(int set_dir, const char *set_path,
				 const struct op_reading *reading);
/*
 * Reads one sealed segment, or a short roll-up if `reading->rollups` allows. The error's errnum is
 * ESTALE if it is gone.
 */
struct op_error *op_segment_read_outlined(int set_dir, const char *set_path,
					  const struct op_outline *outline,
					  const struct op_reading *reading);
/* Whether a roll-up's file is there and undamaged. */
bool op_rollup_is_whole(int set_dir, const struct op_segment_name *name, enum op_rollup rollup);
/* Reads a roll-up that is in memory, and takes over its bytes. */
void op_rollup_read_bytes(struct op_buffer bytes, const struct op_reading *reading);
