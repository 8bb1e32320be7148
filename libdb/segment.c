#include "libdb/segment.h"

static bool take_file_list(struct op_cursor in, struct op_strings *strings,
			   struct op_segment_file *file)
{
	while (in.left) {
		struct op_cursor entry = op_take_sized(&in);
		const char *name = op_strings_add(strings, op_take_cstring(&entry));

		if (entry.overrun || strchr(name, '/'))
			return false;
		OP_PUSH(file->files, { name, op_take_varint(&entry) });
	}
	return !in.overrun;
}

static bool take_block(struct op_segment_file *file, const struct op_block *block,
		       struct op_strings *strings)
{
	struct op_cursor in = op_block_payload(&file->codec, block);
	struct op_segment *segment = &file->segment;
	struct op_window window;

	switch (block->type) {
	case OP_BLOCK_HEADER: /* it is stored twice, because all else depends on it */
		file->has_header =
			file->has_header || op_take_header(in, strings, &segment->header);
		return file->has_header;
	case OP_BLOCK_TABLES:
		return op_take_tables(in, strings, &segment->tables);
	case OP_BLOCK_NODES:
		return op_take_nodes(in, &segment->tables);
	case OP_BLOCK_WINDOW:
		if (!op_take_window(in, &window))
			return false;
		OP_PUSH(segment->windows, window);
		return true;
	case OP_BLOCK_FILES:
		file->has_file_list = take_file_list(in, strings, file);
		return file->has_file_list;
	default:
		return true;
	}
}

struct op_error *op_segment_file_decode(struct op_segment_file *file, struct op_strings *strings,
					bool with_stacks)
{
	struct op_block_walk walk = { .in = op_buffer_cursor(&file->bytes) };
	struct op_block block;

	while (op_block_next(&walk, &block)) {
		if (block.version > OP_FORMAT_VERSION)
			return op_remedy(
				op_fail("the samples are in format %u, and this release reads "
					"up to format %u",
					block.version, OP_FORMAT_VERSION),
				"use a newer opscope");
		if (block.type != OP_BLOCK_ROWS && (block.type != OP_BLOCK_NODES || with_stacks))
			file->damaged += !take_block(file, &block, strings);
	}
	file->damaged += walk.damaged;
	file->torn = walk.torn;
	return NULL;
}

void op_segment_file_deinit(struct op_segment_file *file)
{
	free(file->bytes.at);
	op_codec_deinit(&file->codec);
	op_tables_deinit(&file->segment.tables);
	free(file->segment.windows.at);
	free(file->files.at);
}

struct visit {
	struct op_segment_file *file;
	const struct op_reading *reading;
	bool is_journal;
	uint64_t samples;
};

static bool is_committed(const struct op_segment *segment, uint32_t window)
{
	uint64_t sequence = segment->header.first_sequence + window;
	size_t count = OP_COUNT_UP_TO(segment->windows, sequence);

	return count && segment->windows.at[count - 1].first_sequence == sequence;
}

static bool is_in_range(const struct op_segment *segment, const struct op_group *group)
{
	const struct op_tables *tables = &segment->tables;

	if (group->context >= tables->contexts.len || group->image >= tables->images.len)
		return false;
	const struct op_context *context = &tables->contexts.at[group->context];

	return context->event < segment->header.event_count &&
	       context->application < tables->images.len && context->cgroup < tables->cgroups.len;
}

static void visit_group(void *context, const struct op_group *group)
{
	struct visit *visit = context;
	struct op_segment *segment = &visit->file->segment;
	uint32_t last_caller = 0;

	if (!is_in_range(segment, group) ||
	    (visit->is_journal && !is_committed(segment, group->window)))
		return;
	for (size_t i = 0; i < group->row_count; i++)
		last_caller = OP_MAX(last_caller, group->rows[i].caller);
	if (visit->reading->with_stacks && last_caller > segment->tables.nodes.len)
		return;
	for (size_t i = 0; i < group->row_count; i++)
		visit->samples += group->rows[i].samples;
	visit->reading->group(visit->reading->context, segment, group);
}

uint64_t op_segment_visit_rows(struct op_segment_file *file, struct op_cursor bytes,
			       bool is_journal, const struct op_reading *reading)
{
	struct visit visit = { file, reading, is_journal, 0 };
	struct op_block_walk walk = { .in = bytes };
	struct op_block block;

	while (op_block_next(&walk, &block))
		if (block.type == OP_BLOCK_ROWS && block.version <= OP_FORMAT_VERSION)
			op_take_rows(op_block_payload(&file->codec, &block), visit_group, &visit);
	return visit.samples;
}

bool op_segment_name_parse(const char *name, uint64_t *first, uint64_t *last)
{
	OP_AUTO_FREE char *copy = op_strdup(name);
	char *dash = strchr(copy, '-');

	if (dash)
		*dash = '\0';
	return dash && op_parse_u64(copy, first) && op_parse_u64(dash + 1, last);
}
