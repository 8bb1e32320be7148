/*
 * The callers of one sample, as they are being found. A stack that is deeper than was asked for
 * keeps its innermost and its outermost frames, with a gap between them.
 */
#pragma once

#include "bpf/programs/walked.h"
#include "librecord/capture/object.h"

struct op_callers {
	const struct op_frame *frames; /* The innermost caller comes first. */
	size_t count;
	enum op_cut cut; /* It says why the outermost frames are missing, or is OP_WHOLE. */
	/* Unless its object is NULL, this frame takes the place of the sampled one. */
	struct op_frame leaf;
};

/* `frames[0]` is unused: it stands for the sampled address, which counts toward the depth. */
struct op_caller_list {
	size_t depth; /* The most frames that the user asked for. */
	size_t count;
	enum op_cut cut;
	struct op_frame frames[OP_MOST_DEPTH + 2 * OP_ROOT_FRAMES];
};

/* Returns how many of the frames of a stack that is too deep go to its root. */
static inline size_t op_root_frames(size_t depth)
{
	return OP_MIN(depth / 4, OP_ROOT_FRAMES);
}

/* The slow path of `op_callers_add`. */
bool op_callers_make_room(struct op_caller_list *list);

/* Adds a frame, or a gap if its object is NULL. Returns false if the stack is cut instead. */
static inline bool op_callers_add(struct op_caller_list *list, struct op_frame frame)
{
	if (list->count >= list->depth && !op_callers_make_room(list))
		return false;
	list->frames[list->count++] = frame;
	return true;
}

/*
 * Adds a caller, or cuts the stack and returns false. An unmapped address cannot be a caller, and
 * the addresses after it cannot be trusted either.
 */
static inline bool op_callers_push(struct op_caller_list *list, struct op_frame frame)
{
	if (!frame.object)
		list->cut = OP_CUT_NO_RULE;
	return frame.object && op_callers_add(list, frame);
}

/* Fits the stack to the depth. The result borrows from the list. */
struct op_callers op_callers_finish(struct op_caller_list *list);
