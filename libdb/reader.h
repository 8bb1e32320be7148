/*
 * Reads a set of samples: samples/current, or one that was saved. It takes no lock, and sees each
 * window once and whole, also while a recorder appends and seals. Damage costs only its block.
 */
#pragma once

#include "libdb/model.h"
#include "libutil/intern.h"

struct op_segment {
	struct op_header header;
	struct op_tables tables; /* a node's image may be out of range, where entries were lost */
	OP_VEC(struct op_window) windows;
};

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
};

/* `set_dir` is the open directory, and `set_path` is its name for messages. */
struct op_error *op_samples_read(int set_dir, const char *set_path,
				 const struct op_reading *reading);
