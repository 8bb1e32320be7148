/*
 * Reads a set of samples: samples/current, or one that was saved. It takes no lock, and sees each
 * window once and whole, also while a recorder appends, seals and merges. Damage costs only its
 * block.
 */
#pragma once

#include "libdb/format/trace.h"
#include "libdb/segment/outline.h"

struct op_reading {
	/* Comes before the segment's rows, and may refuse them. The segment is borrowed. */
	bool (*segment)(void *context, const struct op_segment *segment);
	/* The group's context and image are in range. Its callers are if `with_stacks` is set. */
	void (*group)(void *context, const struct op_segment *segment,
		      const struct op_group *group);
	void *context;
	bool with_stacks;
	struct op_strings *strings; /* will own the segments' strings */
	void (*segment_end)(void *context, const struct op_segment *segment); /* may be NULL */
	struct op_list *damage; /* gets a line for each damaged file */
	/* Unless it is NULL, a sealed segment that this refuses is not read at all. */
	bool (*wants)(void *context, const struct op_outline *outline);
	/* Likewise. An event's nodes are in range if `with_stacks` is set. */
	void (*event)(void *context, const struct op_segment *segment,
		      struct op_trace_event *event);
};

/*
 * `set_dir` is the open directory, and `set_path` is its name for messages. The error's errnum is
 * ESTALE if what was read has been merged with what was not, so that the caller must start again.
 */
struct op_error *op_samples_read(int set_dir, const char *set_path,
				 const struct op_reading *reading);
