#include "libpp/load/frames.h"

enum op_frames op_frames_for(const struct op_query *query, const struct op_segment *segment)
{
	return op_segment_is_folded(segment) && segment->tables.functions.len
		       ? OP_FRAMES_MIXED
		       : query->naming.frames;
}

bool op_frames_hide(enum op_frames view, const struct op_tables *tables, struct op_code_id code)
{
	const struct op_image_info *image = op_image_of(tables, code);

	switch (view) {
	case OP_FRAMES_ALL:
		/* A perf map's name for generated code would repeat the script frame. */
		return op_is_dispatch(code) && image && image->kind == OP_IMAGE_JIT;
	case OP_FRAMES_SCRIPT:
		return image;
	case OP_FRAMES_NATIVE:
		return code.type == OP_FRAME_SCRIPT;
	default:
		return op_is_dispatch(code);
	}
}

struct op_node op_frames_leaf(enum op_frames view, const struct op_tables *tables,
			      struct op_node stored)
{
	struct op_node leaf = stored;

	if (view == OP_FRAMES_ALL) {
		while (leaf.parent &&
		       tables->nodes.at[leaf.parent - 1].code.type == OP_FRAME_BELOW_LEAF) {
			leaf = tables->nodes.at[leaf.parent - 1];
			if (!op_frames_hide(view, tables, leaf.code))
				return leaf;
		}
		return stored;
	}
	while (leaf.parent &&
	       (op_frames_hide(view, tables, leaf.code) || leaf.code.type == OP_FRAME_GAP))
		leaf = tables->nodes.at[leaf.parent - 1];
	return view == OP_FRAMES_SCRIPT && leaf.code.type != OP_FRAME_SCRIPT
		       ? (struct op_node){ .code = OP_NO_SCRIPT_CODE }
		       : leaf;
}
