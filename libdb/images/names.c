#include "libdb/images/names.h"

#include "libdb/format/encode.h"
#include "libutil/file.h"

#include <errno.h>

#define STORED_FLAGS (OP_RANGE_RANK | OP_RANGE_SYMBOL | OP_RANGE_STUB)
#define IS_PART 64 /* The range is not a whole function, so the function's bounds are stored. */
#define TEXT_BLOCK_BYTES (16 * OP_MIB)
#define MOST_TEXT_BYTES OP_GIB

void op_names_deinit(struct op_names *names)
{
	free(names->ranges.at);
	free(names->variables.at);
	free(names->indirect_stubs.at);
	free(names->text.at);
	free(names->namesakes.at);
	free(names->sources.at);
	*names = (struct op_names){ 0 };
}

uint32_t op_names_add_text(struct op_names *names, const char *name)
{
	size_t position = names->text.len;

	op_put_cstring(&names->text, name);
	return (uint32_t)position;
}

void op_names_add_source(struct op_names *names, uint64_t start, const char *source)
{
	OP_PUSH(names->namesakes, { start, (uint32_t)names->sources.len });
	op_put_cstring(&names->sources, source);
}

const char *op_names_source_of(const struct op_names *names, uint64_t start)
{
	size_t count = OP_COUNT_UP_TO(names->namesakes, start);

	return count && names->namesakes.at[count - 1].start == start
		       ? (const char *)names->sources.at + names->namesakes.at[count - 1].source
		       : NULL;
}

/* Works as `op_count_up_to` does, for items whose first member is a uint32_t. */
static size_t count_up_to(const void *items, size_t count, size_t size, uint64_t key)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;

		if (*(const uint32_t *)((const char *)items + middle * size) <= key)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

size_t op_names_count_up_to(const struct op_names *names, uint64_t offset)
{
	return count_up_to(names->ranges.at, names->ranges.len, sizeof *names->ranges.at, offset);
}

const struct op_function_range *op_function_ranges_find(const struct op_function_ranges *ranges,
							uint64_t offset)
{
	size_t count = count_up_to(ranges->at, ranges->len, sizeof *ranges->at, offset);

	return count && offset < ranges->at[count - 1].end ? &ranges->at[count - 1] : NULL;
}

/* The payload of the block of functions starts with a count and the sizes of these columns. */
enum { GAPS, SIZES, FLAGS, PARTS, COLUMNS };

static void put_functions(struct op_codec *codec, const struct op_names *names,
			  struct op_buffer *out)
{
	struct op_buffer parts[1 + COLUMNS] = { 0 }, *columns = parts + 1;
	uint32_t end = 0;

	OP_EACH (range, names->ranges) {
		bool is_part = range->lead || range->function_size != range->size;

		op_put_varint(&columns[GAPS], range->offset - end);
		op_put_varint(&columns[SIZES], range->size);
		op_put_varint(&columns[FLAGS], range->flags | (is_part ? IS_PART : 0));
		if (is_part)
			OP_PUT_NUMBERS(&columns[PARTS], range->lead, range->function_size);
		end = range->offset + range->size;
	}
	op_put_varint(parts, names->ranges.len);
	for (size_t i = 0; i < COLUMNS; i++)
		op_put_varint(parts, columns[i].len);
	op_block_put(codec, out, OP_BLOCK_FUNCTION_RANGES, parts, OP_LEN(parts));
	for (size_t i = 0; i < OP_LEN(parts); i++)
		free(parts[i].at);
}

static void put_layout(struct op_buffer *out, const struct op_names *names)
{
	const struct op_elf *layout = &names->layout;
	const struct op_debug_clues *clues = &names->clues;
	uint64_t previous = 0;

	OP_PUT_NUMBERS(out, layout->machine, layout->is_64);
	op_put_sized(out, layout->build_id.bytes, layout->build_id.size);
	op_put_varint(out, layout->segment_count);
	for (size_t i = 0; i < layout->segment_count; i++)
		OP_PUT_NUMBERS(out, layout->segments[i].file_offset, layout->segments[i].file_size,
			       layout->segments[i].elf_vaddr, layout->segments[i].executable);
	OP_PUT_NUMBERS(out, clues->has_symbol_table, clues->has_text, clues->text_vaddr,
		       clues->text_size, clues->link_crc);
	op_put_cstring(out, clues->link);
	OP_PUT_NUMBERS(out, names->loaded_start, names->loaded_end, names->data_bias,
		       names->has_data_bias, names->variables.len);
	OP_EACH (variable, names->variables) {
		OP_PUT_NUMBERS(out, variable->start - previous, variable->end - variable->start);
		previous = variable->start;
	}
	op_put_varint(out, names->indirect_stubs.len);
	OP_EACH (stub, names->indirect_stubs)
		OP_PUT_NUMBERS(out, stub->start, stub->end - stub->start, stub->resolver);
	previous = 0;
	OP_EACH (namesake, names->namesakes) {
		op_put_varint(out, namesake->start - previous);
		op_put_cstring(out, (const char *)names->sources.at + namesake->source);
		previous = namesake->start;
	}
}

struct op_error *op_names_encode(const struct op_names *names, struct op_buffer *out)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer layout = { 0 };

	put_layout(&layout, names);
	if (names->ranges.len > OP_MOST_NAMED_RANGES || names->text.len > MOST_TEXT_BYTES ||
	    layout.len > OP_MOST_BLOCK_BYTES)
		return op_fail("it has too many symbols for a names index");
	put_functions(&codec, names, out);
	for (size_t done = 0; done < names->text.len; done += TEXT_BLOCK_BYTES) {
		struct op_buffer piece = { names->text.at + done,
					   OP_MIN(names->text.len - done, TEXT_BLOCK_BYTES), 0 };

		op_block_put(&codec, out, OP_BLOCK_NAMES, &piece, 1);
	}
	op_block_put(&codec, out, OP_BLOCK_ELF_LAYOUT, &layout, 1);
	return NULL;
}

static struct op_error *damaged(void)
{
	return op_fail_as(EBADMSG, "its checksum does not match, or it is no names index");
}

struct op_error *op_names_check(struct op_cursor bytes)
{
	struct op_block_walk walk = { .in = bytes };
	struct op_block block;
	bool is_right = op_block_next(&walk, &block) && block.type == OP_BLOCK_FUNCTION_RANGES &&
			block.version <= OP_FORMAT_VERSION;

	while (is_right && (is_right = op_block_next(&walk, &block)) &&
	       block.type == OP_BLOCK_NAMES)
		;
	return is_right && block.type == OP_BLOCK_ELF_LAYOUT && !walk.damaged && !walk.in.left
		       ? NULL
		       : damaged();
}

/* Goes through the block of functions. */
struct range_walk {
	struct op_cursor columns[COLUMNS];
	uint64_t left; /* How many ranges are still to come. */
	uint64_t end;  /* The end of the previous range. */
	bool is_damaged;
};

static struct range_walk walk_ranges(struct op_cursor in)
{
	struct range_walk walk = { .left = op_take_varint(&in) };
	uint64_t sizes[COLUMNS];

	for (size_t i = 0; i < COLUMNS; i++)
		sizes[i] = op_take_varint(&in);
	for (size_t i = 0; i < COLUMNS; i++)
		walk.columns[i] = op_take_part(&in, sizes[i]);
	walk.is_damaged = in.overrun || walk.left > OP_MIN(OP_MOST_NAMED_RANGES, sizes[FLAGS]);
	walk.left = walk.is_damaged ? 0 : walk.left;
	return walk;
}

static bool next_range(struct range_walk *walk, struct op_named_range *range)
{
	if (!walk->left)
		return false;
	uint64_t gap = op_take_varint(&walk->columns[GAPS]);
	uint64_t size = op_take_varint(&walk->columns[SIZES]);
	uint64_t flags = op_take_varint(&walk->columns[FLAGS]);
	uint64_t lead = flags & IS_PART ? op_take_varint(&walk->columns[PARTS]) : 0;
	uint64_t whole = flags & IS_PART ? op_take_varint(&walk->columns[PARTS]) : size;

	walk->is_damaged = (gap | size | lead | whole) > UINT32_MAX || !size ||
			   walk->end + gap + size > UINT32_MAX || lead + size > whole;
	for (size_t i = 0; i < COLUMNS; i++)
		walk->is_damaged |= walk->columns[i].overrun;
	*range = (struct op_named_range){ (uint32_t)(walk->end + gap), (uint32_t)size,
					  (uint32_t)lead, (uint32_t)whole,
					  .flags = flags & STORED_FLAGS };
	walk->end += gap + size;
	walk->left = walk->is_damaged ? 0 : walk->left - 1;
	return !walk->is_damaged;
}

static bool take_segments(struct op_cursor *in, struct op_elf *layout)
{
	layout->machine = (uint16_t)op_take_varint(in);
	layout->is_64 = op_take_varint(in);
	struct op_cursor id = op_take_sized(in);
	uint64_t count = op_take_varint(in);

	if (id.left > OP_BUILD_ID_MAX || count > OP_LEN(layout->segments))
		return false;
	layout->build_id.size = (uint8_t)id.left;
	op_take_into(&id, layout->build_id.bytes, id.left);
	for (; layout->segment_count < count; layout->segment_count++) {
		struct op_elf_segment *segment = &layout->segments[layout->segment_count];

		segment->file_offset = op_take_varint(in);
		segment->file_size = op_take_varint(in);
		segment->elf_vaddr = op_take_varint(in);
		segment->executable = op_take_varint(in);
	}
	return true;
}

static bool take_clues(struct op_cursor *in, struct op_debug_clues *clues)
{
	clues->has_symbol_table = op_take_varint(in);
	clues->has_text = op_take_varint(in);
	clues->text_vaddr = op_take_varint(in);
	clues->text_size = op_take_varint(in);
	clues->link_crc = (uint32_t)op_take_varint(in);
	const char *link = op_take_cstring(in);

	if (strlen(link) >= sizeof clues->link || strchr(link, '/'))
		return false;
	memcpy(clues->link, link, strlen(link) + 1);
	return true;
}

static bool take_layout(struct op_cursor in, struct op_names *names)
{
	uint64_t start = 0;

	if (!take_segments(&in, &names->layout) || !take_clues(&in, &names->clues))
		return false;
	names->loaded_start = op_take_varint(&in);
	names->loaded_end = op_take_varint(&in);
	names->data_bias = op_take_varint(&in);
	names->has_data_bias = op_take_varint(&in);
	for (uint64_t left = op_take_varint(&in); left && !in.overrun; left--) {
		if (__builtin_add_overflow(start, op_take_varint(&in), &start))
			return false;
		OP_PUSH(names->variables, { start, start + op_take_varint(&in), 0 });
	}
	for (uint64_t left = op_take_varint(&in); left && !in.overrun; left--) {
		struct op_indirect_stub stub = { .start = op_take_varint(&in) };

		stub.end = stub.start + op_take_varint(&in);
		stub.resolver = op_take_varint(&in);
		OP_PUSH(names->indirect_stubs, stub);
	}
	for (start = 0; in.left && !in.overrun;) {
		if (__builtin_add_overflow(start, op_take_varint(&in), &start))
			return false;
		op_names_add_source(names, start, op_take_cstring(&in));
	}
	return !in.overrun;
}

/* Gives each range and variable the position of its name. */
static bool find_names(struct op_names *names)
{
	struct op_cursor in = op_buffer_cursor(&names->text);

	OP_EACH (range, names->ranges) {
		range->name = (uint32_t)(names->text.len - in.left);
		op_take_cstring(&in);
	}
	OP_EACH (variable, names->variables) {
		variable->name = (uint32_t)(names->text.len - in.left);
		op_take_cstring(&in);
	}
	return !in.overrun && !in.left;
}

struct op_error *op_names_decode(struct op_cursor bytes, struct op_names *names)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	struct op_block_walk blocks = { .in = bytes };
	struct op_block block;

	OP_TRY(op_names_check(bytes));
	op_block_next(&blocks, &block);
	struct range_walk walk = walk_ranges(op_block_payload(&codec, &block));

	OP_RESERVE(names->ranges, walk.left);
	for (struct op_named_range range; next_range(&walk, &range);)
		OP_PUSH(names->ranges, range);
	while (op_block_next(&blocks, &block) && block.type == OP_BLOCK_NAMES) {
		struct op_cursor piece = op_block_payload(&codec, &block);

		if (piece.overrun || names->text.len + piece.left > MOST_TEXT_BYTES)
			return damaged();
		op_put(&names->text, piece.at, piece.left);
	}
	return !walk.is_damaged && take_layout(op_block_payload(&codec, &block), names) &&
			       find_names(names)
		       ? NULL
		       : damaged();
}

static struct op_error *read_index(int images_dir, const char *kept, struct op_buffer *bytes)
{
	OP_AUTO_FREE char *name = op_format("%s" OP_NAMES_SUFFIX, kept);

	return op_read_file(images_dir, name, OP_MOST_INDEX_BYTES, bytes);
}

struct op_error *op_names_read(int images_dir, const char *kept, struct op_names *names)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	OP_TRY(read_index(images_dir, kept, &bytes));
	return op_names_decode(op_buffer_cursor(&bytes), names);
}

struct op_error *op_function_ranges_read(int images_dir, const struct op_image_info *image,
					 struct op_function_ranges *ranges)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	struct op_block block;

	if (image->kind != OP_IMAGE_ELF || !*image->kept)
		return op_fail_as(ENOENT, "%s has no names index", image->path);
	OP_TRY(read_index(images_dir, image->kept, &bytes));
	OP_TRY(op_names_check(op_buffer_cursor(&bytes)));
	op_block_next(&(struct op_block_walk){ .in = op_buffer_cursor(&bytes) }, &block);
	struct range_walk walk = walk_ranges(op_block_payload(&codec, &block));

	OP_RESERVE(*ranges, walk.left);
	for (struct op_named_range range; next_range(&walk, &range);)
		OP_PUSH(*ranges, { range.offset, range.offset + range.size });
	if (walk.is_damaged)
		ranges->len = 0;
	return walk.is_damaged ? damaged() : NULL;
}
