/*
 * Internal to libpp: applies a query's choice of frames (enum op_frames) to stored stacks. A row's
 * stored leaf is that of the default view, so the other views may have to give it another.
 */
#pragma once

#include "libpp/query/query.h"

/* In a view of script frames, this is the leaf of a stack that has none. */
#define OP_NO_SCRIPT_CODE ((struct op_code_id){ 1, OP_FRAME_GAP })
#define OP_NO_SCRIPT_PATH "[native]"

/* Returns the view that the segment can serve. Folding keeps only the default one. */
enum op_frames op_frames_for(const struct op_query *query, const struct op_segment *segment);
/* Tells whether the view leaves a caller out. */
bool op_frames_hide(enum op_frames view, const struct op_tables *tables, struct op_code_id code);
/*
 * Returns the leaf that the view shows for a stored one. `parent` is the node of its caller. If the
 * view shows frames that the stored leaf has called, the result is the innermost of those.
 */
struct op_node op_frames_leaf(enum op_frames view, const struct op_tables *tables,
			      struct op_node stored);
