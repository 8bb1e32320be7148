/*
 * Encodes and decodes the header, window, table, node and process blocks. An entry starts with its
 * size, so that a later release can add fields to it.
 */
#include "libdb/format/encode.h"

#include "libdb/format/format1.h"

#include <stdio.h>

/* These limits bound the memory that a crafted file can make a reader allocate. */
#define MOST_NAMED_ENTRIES (1U << 21)
#define MOST_NODES (1U << 24)

/* Appends the entry with its size, and empties it for reuse. */
static void put_entry(struct op_buffer *out, struct op_buffer *entry)
{
	op_put_sized(out, entry->at, entry->len);
	entry->len = 0;
}

static uint32_t take_number(struct op_cursor *in)
{
	return (uint32_t)op_take_varint(in);
}

static const char *take_string(struct op_cursor *in, struct op_strings *strings)
{
	return op_strings_add(strings, op_take_cstring(in));
}

void op_put_header_block(struct op_codec *codec, struct op_buffer *out,
			 const struct op_header *header)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };
	OP_AUTO_FREE struct op_buffer entry = { 0 };
	const struct op_machine *machine = &header->machine;

	op_put(&payload, header->session_uuid, sizeof header->session_uuid);
	op_put_cstring(&payload, machine->boot_id);
	op_put_cstring(&payload, machine->host);
	op_put_cstring(&payload, machine->arch);
	op_put_cstring(&payload, machine->kernel_release);
	op_put_cstring(&payload, machine->cpu_model);
	OP_PUT_NUMBERS(&payload, machine->cpu_khz, machine->cpu_count, header->first_sequence,
		       header->separate, header->stack_depth, header->stack_size,
		       header->event_count);
	for (size_t i = 0; i < header->event_count; i++) {
		const struct op_event_info *event = &header->events[i];

		op_put_cstring(&entry, event->name);
		op_put_cstring(&entry, event->description);
		op_put_cstring(&entry, event->stand_in);
		OP_PUT_NUMBERS(&entry, event->kind, event->unit, event->count, event->period,
			       event->frequency, event->unit_mask, event->kernel, event->user,
			       event->precise);
		put_entry(&payload, &entry);
	}
	OP_PUT_NUMBERS(&payload, header->grain, header->unwinder);
	if (header->skipped_count) {
		op_put_varint(&payload, header->skipped_count);
		op_put_cstring(&payload, header->skipped_cpus);
	}
	op_block_put(codec, out, OP_BLOCK_HEADER, &payload, 1);
}

void op_put_header_blocks(struct op_codec *codec, struct op_buffer *out,
			  const struct op_header *header)
{
	op_put_header_block(codec, out, header);
	op_put_header_block(codec, out, header);
}

static bool take_event(struct op_cursor in, unsigned version, struct op_strings *strings,
		       struct op_event_info *event)
{
	event->name = take_string(&in, strings);
	event->description = take_string(&in, strings);
	event->stand_in = take_string(&in, strings);
	if (version == 1) {
		op_format1_type_event(event, op_take_cstring(&in));
	} else {
		event->kind = take_number(&in);
		event->unit = take_number(&in);
	}
	event->count = op_take_varint(&in);
	event->period = op_take_varint(&in);
	event->frequency = op_take_varint(&in);
	event->unit_mask = op_take_varint(&in);
	event->kernel = op_take_varint(&in);
	event->user = op_take_varint(&in);
	event->precise = in.left ? (uint8_t)op_take_varint(&in) : 0;
	return !in.overrun;
}

/* An event whose kind or unit is unknown to this release can still be shown as a plain count. */
static void forget_unknown_type(struct op_segment *segment, struct op_event_info *event)
{
	if (event->kind < OP_EVENT_KINDS && event->unit < OP_UNITS)
		return;
	event->kind = OP_EVENT_COUNT;
	event->unit = OP_UNIT_EVENTS;
	segment->has_unknown = true;
}

bool op_take_header(struct op_cursor in, unsigned version, struct op_strings *strings,
		    struct op_segment *segment)
{
	struct op_header *header = &segment->header;
	struct op_machine *machine = &header->machine;

	op_take_into(&in, header->session_uuid, sizeof header->session_uuid);
	snprintf(machine->boot_id, sizeof machine->boot_id, "%s", op_take_cstring(&in));
	snprintf(machine->host, sizeof machine->host, "%s", op_take_cstring(&in));
	snprintf(machine->arch, sizeof machine->arch, "%s", op_take_cstring(&in));
	snprintf(machine->kernel_release, sizeof machine->kernel_release, "%s",
		 op_take_cstring(&in));
	snprintf(machine->cpu_model, sizeof machine->cpu_model, "%s", op_take_cstring(&in));
	machine->cpu_khz = take_number(&in);
	machine->cpu_count = take_number(&in);
	header->first_sequence = op_take_varint(&in);
	header->separate = take_number(&in);
	header->stack_depth = take_number(&in);
	header->stack_size = take_number(&in);
	header->event_count = take_number(&in);
	for (size_t i = 0; i < header->event_count; i++) {
		if (i == OP_MOST_EVENTS ||
		    !take_event(op_take_sized(&in), version, strings, &header->events[i]))
			return false;
		forget_unknown_type(segment, &header->events[i]);
	}
	header->predates_limits = !in.left;
	header->grain = in.left ? take_number(&in) : OP_GRAIN_RECORDED;
	header->unwinder = in.left ? take_number(&in) : OP_UNWINDER_UNSTATED;
	header->skipped_count = in.left ? take_number(&in) : 0;
	header->skipped_cpus = header->skipped_count ? take_string(&in, strings) : NULL;
	return !in.overrun;
}

void op_put_window_block(struct op_codec *codec, struct op_buffer *out,
			 const struct op_window *window, size_t event_count)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };
	OP_AUTO_FREE struct op_buffer entry = { 0 };

	OP_PUT_NUMBERS(&payload, window->first_sequence, window->last_sequence, window->start_ns,
		       window->length_ns, window->start_wall_ns, window->lost_side_band,
		       event_count);
	for (size_t i = 0; i < event_count; i++) {
		const struct op_counts *counts = &window->counts[i];

		OP_PUT_NUMBERS(&entry, counts->samples, counts->lost, counts->filtered,
			       counts->throttled, counts->unmapped, counts->truncated);
		put_entry(&payload, &entry);
	}
	if (window->mark || window->economies || window->speed.cycles)
		op_put_cstring(&payload, window->mark);
	if (window->economies || window->speed.cycles)
		OP_PUT_NUMBERS(&payload, window->economies, window->economy_ns);
	if (window->speed.cycles)
		OP_PUT_NUMBERS(&payload, window->speed.cycles, window->speed.busy_ns);
	op_block_put(codec, out, OP_BLOCK_WINDOW, &payload, 1);
}

bool op_take_window(struct op_cursor in, struct op_strings *strings, struct op_window *window)
{
	*window = (struct op_window){ .first_sequence = op_take_varint(&in) };
	window->last_sequence = op_take_varint(&in);
	window->start_ns = op_take_varint(&in);
	window->length_ns = op_take_varint(&in);
	window->start_wall_ns = op_take_varint(&in);
	window->lost_side_band = op_take_varint(&in);
	for (uint64_t i = 0, events = op_take_varint(&in); i < events && i < OP_MOST_EVENTS; i++) {
		struct op_cursor entry = op_take_sized(&in);
		struct op_counts *counts = &window->counts[i];

		counts->samples = op_take_varint(&entry);
		counts->lost = op_take_varint(&entry);
		counts->filtered = op_take_varint(&entry);
		counts->throttled = op_take_varint(&entry);
		counts->unmapped = op_take_varint(&entry);
		counts->truncated = op_take_varint(&entry);
	}
	if (in.left && *in.at)
		window->mark = take_string(&in, strings);
	else if (in.left)
		op_take(&in, 1);
	if (in.left) {
		window->economies = (uint32_t)op_take_varint(&in);
		window->economy_ns = op_take_varint(&in);
	}
	if (in.left) {
		window->speed.cycles = op_take_varint(&in);
		window->speed.busy_ns = op_take_varint(&in);
	}
	return !in.overrun;
}

static void put_image(struct op_buffer *entry, const struct op_image_info *image)
{
	OP_PUT_NUMBERS(entry, image->kind, image->owner_uid, image->modified_wall_ns,
		       image->base_ns);
	op_put_cstring(entry, image->path);
	op_put_cstring(entry, image->kept);
	op_put_cstring(entry, image->problem);
	op_put_cstring(entry, image->debug_path);
	op_put_sized(entry, image->build_id.bytes, image->build_id.size);
	op_put(entry, image->identity, sizeof image->identity);
}

static struct op_image_info take_image(struct op_cursor in, struct op_strings *strings)
{
	struct op_image_info image = { .kind = take_number(&in) };

	image.owner_uid = take_number(&in);
	image.modified_wall_ns = op_take_varint(&in);
	image.base_ns = op_take_varint(&in);
	image.path = take_string(&in, strings);
	image.kept = take_string(&in, strings);
	image.problem = take_string(&in, strings);
	image.debug_path = take_string(&in, strings);

	struct op_cursor id = op_take_sized(&in);

	image.build_id.size = (uint8_t)OP_MIN(id.left, OP_BUILD_ID_MAX);
	op_take_into(&id, image.build_id.bytes, image.build_id.size);
	op_take_into(&in, image.identity, sizeof image.identity);
	if (in.overrun || strchr(image.kept, '/'))
		image.kind = OP_IMAGE_DAMAGED;
	return image;
}

/* Appends the new entries of every table except the nodes, which have their own block. */
static void put_named_tables(struct op_codec *codec, struct op_buffer *out,
			     const struct op_tables *fresh, const struct op_table_sizes *stored)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };
	OP_AUTO_FREE struct op_buffer entry = { 0 };

	OP_PUT_NUMBERS(&payload, stored->images, fresh->images.len);
	OP_EACH (image, fresh->images) {
		put_image(&entry, image);
		put_entry(&payload, &entry);
	}
	OP_PUT_NUMBERS(&payload, stored->texts, fresh->texts.len);
	OP_EACH (text, fresh->texts)
		op_put_cstring(&payload, *text);
	OP_PUT_NUMBERS(&payload, stored->contexts, fresh->contexts.len);
	OP_EACH (context, fresh->contexts) {
		op_put_context(&entry, context);
		put_entry(&payload, &entry);
	}
	OP_PUT_NUMBERS(&payload, stored->functions, fresh->functions.len);
	OP_EACH (function, fresh->functions) {
		op_put_cstring(&entry, function->name);
		op_put_cstring(&entry, function->file);
		op_put_varint(&entry, function->owner_uid);
		put_entry(&payload, &entry);
	}
	/* The tables are stored twice, because the rows of later windows depend on them too. */
	op_block_put(codec, out, OP_BLOCK_TABLES, &payload, 1);
	op_block_put(codec, out, OP_BLOCK_SPARE_TABLES, &payload, 1);
}

/*
 * Reads the first number and the count of a run of entries. Returns false unless the run comes
 * after the `have` entries that are already read, and ends within `most`.
 */
static bool take_range(struct op_cursor *in, size_t have, size_t most, size_t *first, size_t *end)
{
	*first = op_take_varint(in);
	uint64_t count = op_take_varint(in);

	*end = *first + count;
	return !in->overrun && count <= in->left && *first >= have && *first <= most &&
	       *end <= most;
}

/*
 * Returns the bytes of entry `number`. An entry before `first` was in a lost block, and is empty.
 */
static struct op_cursor take_entry(struct op_cursor *in, size_t number, size_t first)
{
	return number < first ? (struct op_cursor){ 0 } : op_take_sized(in);
}

static bool take_contexts(struct op_cursor *in, unsigned version, struct op_segment *segment)
{
	struct op_tables *tables = &segment->tables;
	size_t first, end;

	if (!take_range(in, tables->contexts.len, MOST_NAMED_ENTRIES, &first, &end))
		return false;
	for (size_t i = tables->contexts.len; i < end; i++) {
		struct op_cursor entry = take_entry(in, i, first);
		struct op_context context;

		if (version == 1 ? !op_format1_take_context(entry, &context)
				 : !op_take_context(entry, &context, &segment->has_unknown))
			context.event = UINT32_MAX;
		OP_PUSH(tables->contexts, context);
	}
	return true;
}

static bool take_functions(struct op_cursor *in, struct op_strings *strings,
			   struct op_tables *tables)
{
	size_t first, end;

	if (!take_range(in, tables->functions.len, MOST_NAMED_ENTRIES, &first, &end))
		return false;
	for (size_t i = tables->functions.len; i < end; i++) {
		struct op_cursor entry = take_entry(in, i, first);
		const char *name = take_string(&entry, strings),
			   *file = take_string(&entry, strings);

		OP_PUSH(tables->functions,
			{ name, file, entry.left ? op_take_varint(&entry) : OP_NO_OWNER });
	}
	return true;
}

bool op_take_tables(struct op_cursor in, unsigned version, struct op_strings *strings,
		    struct op_segment *segment)
{
	struct op_tables *tables = &segment->tables;
	size_t first, end;

	if (!take_range(&in, tables->images.len, MOST_NAMED_ENTRIES, &first, &end))
		return false;
	for (size_t i = tables->images.len; i < end; i++)
		OP_PUSH(tables->images, take_image(take_entry(&in, i, first), strings));
	if (!take_range(&in, tables->texts.len, MOST_NAMED_ENTRIES, &first, &end))
		return false;
	for (size_t i = tables->texts.len; i < end; i++)
		OP_PUSH(tables->texts,
			op_strings_add(strings, i < first ? "" : op_take_cstring(&in)));
	if (!take_contexts(&in, version, segment) ||
	    (version > 1 && !take_functions(&in, strings, tables)))
		return false;
	segment->has_unknown |= in.left != 0; /* A later release has added a table. */
	return !in.overrun;
}

static void put_nodes(struct op_codec *codec, struct op_buffer *out, const struct op_tables *fresh,
		      size_t stored)
{
	struct op_buffer parts[4] = { 0 }; /* The sizes, parents, code IDs and offsets. */
	size_t number = stored;

	OP_EACH (node, fresh->nodes) {
		op_put_varint(&parts[1], ++number - node->parent);
		op_put_varint(&parts[2], op_code_id_bits(node->code));
		op_put_varint(&parts[3], node->offset);
	}
	OP_PUT_NUMBERS(&parts[0], stored, fresh->nodes.len, parts[1].len, parts[2].len);
	op_block_put(codec, out, OP_BLOCK_NODES, parts, OP_LEN(parts));
	for (size_t i = 0; i < OP_LEN(parts); i++)
		free(parts[i].at);
}

bool op_take_nodes(struct op_cursor in, struct op_segment *segment)
{
	struct op_tables *tables = &segment->tables;
	size_t first, end;

	if (!take_range(&in, tables->nodes.len, MOST_NODES, &first, &end))
		return false;
	uint64_t parents_size = op_take_varint(&in), codes_size = op_take_varint(&in);
	struct op_cursor parents = op_take_part(&in, parents_size);
	struct op_cursor codes = op_take_part(&in, codes_size);

	while (tables->nodes.len < first)
		OP_PUSH(tables->nodes, { .code.type = OP_FRAME_LOST });
	for (size_t number = first + 1; number <= end; number++) {
		uint64_t back = op_take_varint(&parents);
		struct op_node node = { op_take_varint(&in), op_take_code_id(&codes),
					(uint32_t)(number - back) };

		if (!back || back > number || in.overrun || codes.overrun)
			return false;
		segment->has_unknown |=
			node.code.type >= OP_FRAME_TYPES && node.code.type != OP_FRAME_LOST;
		OP_PUSH(tables->nodes, node);
	}
	return true;
}

static void put_processes(struct op_codec *codec, struct op_buffer *out,
			  const struct op_tables *fresh, size_t stored)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };
	OP_AUTO_FREE struct op_buffer entry = { 0 };

	OP_PUT_NUMBERS(&payload, stored, fresh->processes.len);
	OP_EACH (process, fresh->processes) {
		const char *const texts[] = { process->name,   process->command_line,
					      process->job,    process->user,
					      process->cgroup, process->container };

		for (size_t i = 0; i < OP_LEN(texts); i++)
			op_put_cstring(&entry, texts[i]);
		OP_PUT_NUMBERS(&entry, process->uid, process->parent_pid, process->pid,
			       process->start_wall_ns / OP_MS);
		put_entry(&payload, &entry);
	}
	op_block_put(codec, out, OP_BLOCK_PROCESSES, &payload, 1);
}

static struct op_process_info take_process(struct op_cursor in, struct op_strings *strings)
{
	struct op_process_info process = { .name = take_string(&in, strings) };

	process.command_line = take_string(&in, strings);
	process.job = take_string(&in, strings);
	process.user = take_string(&in, strings);
	process.cgroup = take_string(&in, strings);
	process.container = take_string(&in, strings);
	process.uid = take_number(&in);
	process.parent_pid = take_number(&in);
	process.pid = take_number(&in);
	process.start_wall_ns = op_take_varint(&in) * OP_MS;
	return in.overrun ? op_unknown_process : process;
}

bool op_take_processes(struct op_cursor in, struct op_strings *strings, struct op_tables *tables)
{
	size_t first, end;

	if (!take_range(&in, tables->processes.len, MOST_NAMED_ENTRIES, &first, &end))
		return false;
	for (size_t i = tables->processes.len; i < end; i++)
		OP_PUSH(tables->processes, take_process(take_entry(&in, i, first), strings));
	return !in.overrun;
}

void op_put_table_blocks(struct op_codec *codec, struct op_buffer *out,
			 const struct op_tables *fresh, struct op_table_sizes *stored)
{
	if (fresh->images.len || fresh->texts.len || fresh->contexts.len || fresh->functions.len)
		put_named_tables(codec, out, fresh, stored);
	if (fresh->nodes.len)
		put_nodes(codec, out, fresh, stored->nodes);
	if (fresh->processes.len)
		put_processes(codec, out, fresh, stored->processes);
	stored->processes += fresh->processes.len;
	stored->images += fresh->images.len;
	stored->texts += fresh->texts.len;
	stored->functions += fresh->functions.len;
	stored->contexts += fresh->contexts.len;
	stored->nodes += fresh->nodes.len;
}

void op_put_segment_blocks(struct op_buffer *out, const struct op_segment *segment)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };

	op_put_header_blocks(&codec, out, &segment->header);
	op_put_table_blocks(&codec, out, &segment->tables, &(struct op_table_sizes){ 0 });
	OP_EACH (block, segment->metric_blocks)
		op_put(out, block->at, block->left);
	OP_EACH (window, segment->windows)
		op_put_window_block(&codec, out, window, segment->header.event_count);
}
