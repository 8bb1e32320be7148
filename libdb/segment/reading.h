/* The callbacks through which a reader hands over the contents of each segment. */
#pragma once

#include "libdb/format/model.h"
#include "libdb/format/trace.h"
#include "libutil/text.h"

struct op_outline;

struct op_reading {
	/* Is called before a segment's rows; false skips them. The segment is borrowed. */
	bool (*segment)(void *context, const struct op_segment *segment);
	/*
	 * Is called for each group of rows. The group's context, with its labels, and its code ID
	 * are in range. So are its callers if `with_stacks` is set. The tables
	 * may have grown since the last call. If it is NULL, the rows are not read.
	 */
	void (*group)(void *context, const struct op_segment *segment,
		      const struct op_group *group);
	void *context; /* It is passed to each callback. */
	/* Whether callers are needed. Without them, the label `cut` may be missing too. */
	bool with_stacks;
	struct op_strings *strings; /* It will own the segments' strings. */
	/* Is called after a segment's rows and trace events. It may be NULL. */
	void (*segment_end)(void *context, const struct op_segment *segment);
	struct op_list *damage; /* It gets a line for each damaged file. */
	/* A sealed segment for which this returns false is not read at all. It may be NULL. */
	bool (*wants)(void *context, const struct op_outline *outline);
	/*
	 * Is called for each event of a trace, whose nodes are in range if `with_stacks` is set. It
	 * may be NULL.
	 */
	void (*event)(void *context, const struct op_segment *segment,
		      struct op_trace_event *event);
	/*
	 * A reader gets the OP_FOLD_PATH rows if `with_stacks` is set, and else the OP_FOLD_LEAF
	 * rows. One that copies a segment sets this, and gets both.
	 */
	bool copies;
	/*
	 * Returns a bit for each enum op_rollup that may be read in place of a sealed segment. The
	 * coarsest that is there and undamaged is used. It may be NULL.
	 */
	unsigned (*rollups)(void *context, const struct op_outline *outline);
	/*
	 * Says whether a long roll-up may be used, now that its windows are known. It is needed if
	 * `rollups` allows any.
	 */
	bool (*takes_long_rollup)(void *context, const struct op_segment *rollup);
	bool with_nodes; /* The rows are those of a flat reading, but their callers are valid. */
	/*
	 * A bit for each enum op_event_kind whose rows are not needed. Some may still be handed on.
	 */
	unsigned unneeded_kinds;
};

/* Whether the reader gets the rows that have this enum op_fold. */
static inline bool op_reading_takes(const struct op_reading *reading, unsigned fold)
{
	return reading->copies || fold != (reading->with_stacks ? OP_FOLD_LEAF : OP_FOLD_PATH);
}
