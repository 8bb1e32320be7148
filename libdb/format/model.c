#include "libdb/format/model.h"

#include "libutil/text.h"

void op_tables_deinit(struct op_tables *tables)
{
	free(tables->images.at);
	free(tables->texts.at);
	free(tables->contexts.at);
	free(tables->functions.at);
	free(tables->nodes.at);
	free(tables->processes.at);
	*tables = (struct op_tables){ 0 };
}

void op_counts_add(struct op_counts *sum, const struct op_counts *more)
{
	sum->samples += more->samples;
	sum->lost += more->lost;
	sum->filtered += more->filtered;
	sum->throttled += more->throttled;
	sum->unmapped += more->unmapped;
	sum->truncated += more->truncated;
}

const struct op_image_info *op_image_of(const struct op_tables *tables, struct op_code_id code)
{
	return (code.type == OP_FRAME_NATIVE || code.type == OP_FRAME_FUNCTION ||
		op_is_dispatch(code)) &&
			       code.number < tables->images.len
		       ? &tables->images.at[code.number]
		       : NULL;
}

bool op_code_id_fits(const struct op_tables *tables, struct op_code_id code)
{
	return code.type == OP_FRAME_SCRIPT
		       ? code.number < tables->functions.len
		       : code.type == OP_FRAME_NONE || code.type == OP_FRAME_GAP ||
				 op_image_of(tables, code);
}

bool op_is_runtime(const char *path)
{
	static const char *const prefixes[] = { "libc.so",   "libc-2", "libpthread",
						"libstdc++", "libc++", "ld-musl" };

	for (size_t i = 0; i < OP_LEN(prefixes); i++)
		if (op_starts_with(op_base_name(path), prefixes[i]))
			return true;
	return false;
}

enum op_wait_rank op_wait_rank_of(const struct op_image_info *image)
{
	if (!image)
		return OP_RANK_SCRIPT;
	if (image->kind == OP_IMAGE_KERNEL || image->kind == OP_IMAGE_MODULE)
		return OP_RANK_KERNEL;
	return op_is_runtime(image->path) ? OP_RANK_C_LIBRARY : OP_RANK_PROGRAM;
}

struct op_node op_waiting_frame(const struct op_tables *tables, struct op_node leaf)
{
	struct op_node best = { .code.type = OP_FRAME_NONE };
	enum op_wait_rank best_rank = OP_RANK_KERNEL;

	for (struct op_node frame = leaf;
	     op_code_id_fits(tables, frame.code) && frame.code.type != OP_FRAME_GAP;
	     frame = tables->nodes.at[frame.parent - 1]) {
		enum op_wait_rank rank = op_is_dispatch(frame.code)
						 ? OP_RANK_KERNEL
						 : op_wait_rank_of(op_image_of(tables, frame.code));

		if (rank > best_rank) {
			best = frame;
			best_rank = rank;
		}
		if (best_rank >= (tables->functions.len ? OP_RANK_SCRIPT : OP_RANK_PROGRAM) ||
		    !frame.parent)
			break;
	}
	return best;
}

uint64_t op_group_samples(const struct op_tables *tables, const struct op_group *group)
{
	uint64_t samples = 0;

	if (tables->contexts.at[group->context].fold != OP_FOLD_LEAF)
		for (size_t i = 0; i < group->row_count; i++)
			samples += group->rows[i].samples;
	return samples;
}
