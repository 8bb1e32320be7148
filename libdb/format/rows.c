/*
 * Encodes and decodes the ROWS block. Each column is stored apart, because similar values compress
 * better together.
 */
#include "libdb/format/encode.h"

/* The weight of each sample, if that is the same throughout the group; otherwise 0. */
static uint64_t common_period(const struct op_group *group)
{
	uint64_t period =
		group->rows[0].samples ? group->rows[0].weight / group->rows[0].samples : 0;

	for (size_t i = 0; i < group->row_count; i++)
		if (group->rows[i].weight != group->rows[i].samples * period)
			return 0;
	return period;
}

void op_columns_add(struct op_row_columns *columns, const struct op_group *group)
{
	if (!group->row_count)
		return;
	uint64_t period = common_period(group), offset = 0, caller = 0;
	bool has_callers = false;

	for (size_t i = 0; i < group->row_count; i++)
		has_callers |= group->rows[i].caller != 0;
	op_put_varint(&columns->groups, group->window);
	op_put_varint(&columns->groups, group->context);
	op_put_varint(&columns->groups, op_code_id_bits(group->code));
	op_put_varint(&columns->groups, group->row_count << 1 | has_callers);
	op_put_varint(&columns->groups, period);
	for (const struct op_row *row = group->rows; row < group->rows + group->row_count; row++) {
		op_put_varint(&columns->offsets, row->offset - offset);
		op_put_varint(&columns->samples, row->samples);
		if (has_callers)
			op_put_delta(&columns->callers, row->caller - caller);
		if (!period)
			op_put_varint(&columns->weights, row->weight);
		offset = row->offset;
		caller = row->caller;
	}
}

void op_row_columns_deinit(struct op_row_columns *columns)
{
	free(columns->groups.at);
	free(columns->offsets.at);
	free(columns->callers.at);
	free(columns->samples.at);
	free(columns->weights.at);
	*columns = (struct op_row_columns){ 0 };
}

void op_put_rows_block(struct op_codec *codec, struct op_buffer *out,
		       struct op_row_columns *columns)
{
	struct op_buffer parts[] = { { 0 },
				     columns->groups,
				     columns->offsets,
				     columns->callers,
				     columns->samples,
				     columns->weights };

	for (size_t i = 1; i < OP_LEN(parts); i++)
		op_put_varint(&parts[0], parts[i].len);
	/* Long runs of flat rows are only small numbers, in which zstd finds no useful repeats. */
	bool is_patternless = !columns->callers.len && !columns->weights.len &&
			      columns->groups.len * 32 < columns->samples.len;

	if (columns->groups.len && is_patternless)
		op_block_put_patternless(codec, out, OP_BLOCK_ROWS, parts, OP_LEN(parts));
	else if (columns->groups.len)
		op_block_put(codec, out, OP_BLOCK_ROWS, parts, OP_LEN(parts));
	free(parts[0].at);
	op_row_columns_deinit(columns);
}

bool op_take_rows(struct op_cursor in, op_group_visitor *visit, void *context)
{
	OP_AUTO_FREE OP_VEC(struct op_row) rows = { 0 };
	uint64_t sizes[5];

	for (size_t i = 0; i < OP_LEN(sizes); i++)
		sizes[i] = op_take_varint(&in);
	struct op_cursor groups = op_take_part(&in, sizes[0]),
			 offsets = op_take_part(&in, sizes[1]);
	struct op_cursor callers = op_take_part(&in, sizes[2]),
			 samples = op_take_part(&in, sizes[3]);
	struct op_cursor weights = op_take_part(&in, sizes[4]);

	while (groups.left) {
		struct op_group group = { .window = (uint32_t)op_take_varint(&groups) };

		group.context = (uint32_t)op_take_varint(&groups);
		group.code = op_take_code_id(&groups);
		uint64_t shape = op_take_varint(&groups), period = op_take_varint(&groups);
		struct op_row row = { 0 };

		group.row_count = shape >> 1;
		if (group.row_count > offsets.left)
			return false;
		OP_RESERVE(rows, group.row_count);
		for (size_t i = 0; i < group.row_count; i++) {
			row.offset += op_take_varint(&offsets);
			row.samples = op_take_varint(&samples);
			row.caller += shape & 1 ? (uint32_t)op_take_delta(&callers) : 0;
			row.weight = period ? row.samples * period : op_take_varint(&weights);
			rows.at[i] = row;
		}
		if (groups.overrun || offsets.overrun || callers.overrun || samples.overrun ||
		    weights.overrun)
			return false;
		group.rows = rows.at;
		visit(context, &group, rows.at);
	}
	return !in.overrun;
}
