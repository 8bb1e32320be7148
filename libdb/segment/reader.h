/*
 * Reads a set of samples: samples/current, or one that was saved. It takes no lock, and sees each
 * window once and whole, also while a recorder appends, seals and merges. Damage costs only its
 * block.
 */
#pragma once

#include "libdb/segment/outline.h"
#include "libdb/segment/reading.h"

/*
 * `set_dir` is the open directory, and `set_path` is its name for messages. The error's errnum is
 * ESTALE if what was read has been merged with what was not, so that the caller must start again.
 */
struct op_error *op_samples_read(int set_dir, const char *set_path,
				 const struct op_reading *reading);
/* Reads one sealed segment. The error's errnum is ESTALE if it is gone. */
struct op_error *op_segment_read(int set_dir, const char *set_path,
				 const struct op_segment_name *name,
				 const struct op_reading *reading);
