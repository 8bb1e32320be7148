#include "libdb/segment/file.h"

#include "libutil/file.h"

#include <errno.h>
#include <unistd.h>

struct op_error *op_read_or_empty(int dir, const char *name, struct op_buffer *bytes,
				  bool *disk_failed)
{
	int errnum = dir < 0 ? errno : 0; /* Why the directory did not open. */
	struct op_error *err = dir < 0 ? op_fail_as(errnum, "cannot open it: %s", strerror(errnum))
				       : op_read_file(dir, name, OP_MOST_FILE_BYTES, bytes);

	if (!err || err->errnum == EACCES || err->errnum == EMFILE || err->errnum == ENFILE ||
	    err->errnum == ENOMEM)
		return err;
	if (disk_failed && err->errnum == EIO)
		*disk_failed = true;
	bytes->len = 0;
	op_error_free(err);
	return NULL;
}

struct op_error *op_segment_check_present(int set_dir, const struct op_segment_name *name)
{
	struct stat info;

	if (!fstatat(set_dir, name->text, &info, AT_SYMLINK_NOFOLLOW) || errno != ENOENT)
		return NULL;
	return op_remedy(op_fail_as(ESTALE, "it was merged or removed while it was being read"),
			 "try again");
}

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
	case OP_BLOCK_HEADER:
		file->version = block->version;
		file->has_header =
			file->has_header || op_take_header(in, block->version, strings, segment);
		return file->has_header;
	case OP_BLOCK_TABLES:
	case OP_BLOCK_SPARE_TABLES:
		return op_take_tables(in, block->version, strings, segment);
	case OP_BLOCK_NODES:
		return op_take_nodes(in, segment);
	case OP_BLOCK_PROCESSES:
		return op_take_processes(in, strings, &segment->tables);
	case OP_BLOCK_WINDOW:
		if (!op_take_window(in, strings, &window))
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

/* Whether the block is the spare copy of the tables block that was just read. */
static bool is_spare_of(const struct op_block *block, const struct op_block *before)
{
	return block->type == OP_BLOCK_SPARE_TABLES && before->type == OP_BLOCK_TABLES &&
	       block->stored.left == before->stored.left &&
	       !memcmp(block->stored.at, before->stored.at, block->stored.left);
}

/* Notes the block's type in the segment, or fails if this release must not read past it. */
static struct op_error *admit_block(struct op_segment *segment, const struct op_block *block)
{
	bool is_known = op_block_rules(block->type)->contents;

	if (block->version > OP_FORMAT_VERSION)
		return op_remedy(op_fail("the samples are in format %u, and this release "
					 "reads up to format %u",
					 block->version, OP_FORMAT_VERSION),
				 "use a newer opscope");
	if (!is_known && block->is_required)
		return op_remedy(op_fail("the samples have a block of type %u, which this release "
					 "cannot read",
					 block->type),
				 "use a newer opscope");
	if (is_known)
		segment->block_types |= 1ULL << block->type;
	segment->has_unknown |= !is_known;
	return NULL;
}

/* Even a flat report charges a wait to one of its callers. */
static bool needs_nodes(const struct op_segment_file *file, enum op_decoding how)
{
	const struct op_header *header = &file->segment.header;

	if (how != OP_FLAT || !file->has_header)
		return how == OP_WITH_STACKS;
	/* A recording of CPU time needs no nodes for its resources, unless the reader asks. */
	return op_counts_amounts(header->events->kind) ||
	       op_header_has_kind(header, OP_EVENT_WAIT) ||
	       (file->version == 1 && op_format1_needs_nodes(header));
}

struct op_error *op_segment_file_decode(struct op_segment_file *file, struct op_strings *strings,
					enum op_decoding how)
{
	struct op_block_walk walk = { .in = op_buffer_cursor(&file->bytes) };
	struct op_block block;

	for (struct op_block before = { 0 }; op_block_next(&walk, &block); before = block) {
		OP_TRY(admit_block(&file->segment, &block));
		if (block.type == OP_BLOCK_WINDOW)
			file->committed = file->bytes.len - walk.in.left;
		if (block.type == OP_BLOCK_METRICS)
			OP_PUSH(file->segment.metric_blocks, block.whole);
		else if (block.type != OP_BLOCK_ROWS && block.type != OP_BLOCK_TRACE &&
			 (block.type != OP_BLOCK_NODES || needs_nodes(file, how)) &&
			 !is_spare_of(&block, &before))
			file->damaged += !take_block(file, &block, strings);
	}
	file->damaged += walk.damaged;
	file->torn = walk.torn;
	file->has_nodes = needs_nodes(file, how);
	if (file->has_nodes) /* This last node stands for the callers whose block was lost. */
		OP_PUSH(file->segment.tables.nodes, { .code.type = OP_FRAME_LOST });
	if (file->version == 1 && how != OP_AS_STORED)
		file->conversion =
			op_format1_convert_tables(&file->segment.tables, file->has_nodes);
	return NULL;
}

void op_segment_file_deinit(struct op_segment_file *file)
{
	op_format1_free(file->conversion);
	free(file->bytes.at);
	op_codec_deinit(&file->codec);
	op_tables_deinit(&file->segment.tables);
	free(file->segment.windows.at);
	free(file->segment.metric_blocks.at);
	free(file->files.at);
}

/* The state of one walk over a file's rows or trace events. */
struct visit {
	struct op_segment_file *file;
	const struct op_reading *reading;
	bool is_journal;
	uint64_t samples;
};

/* Whether the group's context and code ID refer only to entries that the segment has. */
static bool is_in_range(const struct op_segment *segment, const struct op_group *group)
{
	const struct op_tables *tables = &segment->tables;

	if (group->context >= tables->contexts.len || !op_code_id_fits(tables, group->code))
		return false;
	const struct op_context *context = &tables->contexts.at[group->context];

	return context->event < segment->header.event_count && context->fold < OP_FOLD_COUNT &&
	       context->reason < OP_REASON_COUNT &&
	       (!context->reason ||
		op_counts_amounts(segment->header.events[context->event].kind)) &&
	       op_context_fits(context, tables->images.len, tables->texts.len);
}

static void hand_over(void *context, const struct op_group *group)
{
	const struct visit *visit = context;

	visit->reading->group(visit->reading->context, &visit->file->segment, group);
}

static void visit_group(void *context, const struct op_group *group, struct op_row *rows)
{
	struct visit *visit = context;
	struct op_segment *segment = &visit->file->segment;
	uint32_t lost_node = (uint32_t)segment->tables.nodes.len;

	if (!is_in_range(segment, group) ||
	    (visit->is_journal && op_window_of(segment, group) == SIZE_MAX))
		return;
	for (size_t i = 0; i < group->row_count; i++)
		visit->samples += rows[i].samples;
	if (!op_reading_takes(visit->reading, segment->tables.contexts.at[group->context].fold))
		return;
	for (size_t i = 0; visit->file->has_nodes && i < group->row_count; i++)
		rows[i].caller = OP_MIN(rows[i].caller, lost_node);
	if (visit->file->conversion)
		op_format1_convert_group(visit->file->conversion, group, rows, hand_over, visit);
	else
		hand_over(visit, group);
}

uint64_t op_segment_visit_rows(struct op_segment_file *file, struct op_cursor bytes,
			       bool is_journal, const struct op_reading *reading)
{
	struct visit visit = { file, reading, is_journal, 0 };
	struct op_block_walk walk = { .in = bytes };
	struct op_block block;

	while (reading->group && op_block_next(&walk, &block))
		if (block.type == OP_BLOCK_ROWS && block.version <= OP_FORMAT_VERSION)
			op_take_rows(op_block_payload(&file->codec, &block), visit_group, &visit);
	return visit.samples;
}

static void visit_event(void *context, struct op_trace_event *event)
{
	const struct visit *visit = context;
	const struct op_segment *segment = &visit->file->segment;

	event->stack = OP_MIN(event->stack, segment->tables.nodes.len);
	event->place = OP_MIN(event->place, segment->tables.nodes.len);
	if (visit->file->conversion)
		op_format1_convert_event(visit->file->conversion, event);
	visit->reading->event(visit->reading->context, segment, event);
}

bool op_segment_visit_trace(struct op_segment_file *file, const struct op_reading *reading)
{
	struct visit visit = { file, reading, false, 0 };
	struct op_block_walk walk = { .in = op_cursor_over(file->bytes.at, file->committed) };
	struct op_block block;
	bool is_whole = true;

	while (reading->event && op_block_next(&walk, &block))
		if (block.type == OP_BLOCK_TRACE)
			is_whole &= op_trace_take(op_block_payload(&file->codec, &block),
						  visit_event, &visit);
	return is_whole;
}
