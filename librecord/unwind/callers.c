#include "librecord/unwind/callers.h"

bool op_callers_make_room(struct op_caller_list *list)
{
	struct op_frame *beyond = list->frames + list->depth;

	if (list->depth < OP_LEAST_DEPTH_WITH_GAP) {
		list->cut = OP_CUT_DEPTH;
		return false;
	}
	if (list->count == list->depth + 2UL * OP_ROOT_FRAMES) {
		memcpy(beyond, beyond + OP_ROOT_FRAMES, OP_ROOT_FRAMES * sizeof *beyond);
		list->count -= OP_ROOT_FRAMES;
	}
	return true;
}

struct op_callers op_callers_finish(struct op_caller_list *list)
{
	size_t roots = op_root_frames(list->depth);

	if (list->count > list->depth && !list->cut) {
		list->frames[list->depth - roots - 1] = (struct op_frame){ 0 };
		memmove(list->frames + list->depth - roots, list->frames + list->count - roots,
			roots * sizeof *list->frames);
	}
	return (struct op_callers){ list->frames + 1, OP_MIN(list->count, list->depth) - 1,
				    .cut = list->cut };
}
