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
/* Reads one sealed segment. The error's errnum is ESTALE if it is gone. */
struct op_error *op_segment_read(int set_dir, const char *set_path,
				 const struct op_segment_name *name,
				 const struct op_reading *reading);
/* The same, but it reads one of the segment's roll-ups instead if `reading->rollups` allows. */
struct op_error *op_segment_read_outlined(int set_dir, const char *set_path,
					  const struct op_outline *outline,
					  const struct op_reading *reading);
/* Reads one roll-up. Returns false, having visited nothing, if it is missing or damaged. */
bool op_rollup_read(int set_dir, const struct op_segment_name *name, enum op_rollup rollup,
		    const struct op_reading *reading);
