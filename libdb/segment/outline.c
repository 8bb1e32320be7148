#include "libdb/segment/outline.h"

#include "libdb/segment/file.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <errno.h>
#include <unistd.h>

#define MOST_TRIES 100

const struct op_rollup_info op_rollups[OP_ROLLUPS] = {
	{ OP_ROLLUP_PREFIX "1min", OP_MINUTE },	  { OP_ROLLUP_PREFIX "5min", 5 * OP_MINUTE },
	{ OP_ROLLUP_PREFIX "1h", OP_HOUR },	  { OP_ROLLUP_PREFIX "3h", 3 * OP_HOUR },
	{ OP_ROLLUP_PREFIX "12h", 12 * OP_HOUR },
};

uint64_t op_slot_of(uint64_t wall_ns, uint64_t window_ns)
{
	wall_ns += OP_SEAMLESS_NS;
	return (wall_ns + (window_ns > OP_HOUR ? (uint64_t)op_zone_offset_ns(wall_ns) : 0)) /
	       window_ns;
}

void op_outline_deinit(struct op_outline *outline)
{
	free(outline->marks.at);
}

void op_outlines_deinit(struct op_outlines *outlines)
{
	OP_EACH (outline, *outlines)
		op_outline_deinit(outline);
	free(outlines->at);
	op_strings_deinit(&outlines->strings);
}

/* Hashes the header without the fields in which segments may differ and still be merged. */
static uint64_t hash_header(struct op_codec *codec, struct op_header header)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	header.first_sequence = header.grain = header.machine.cpu_khz = 0;
	op_put_header_block(codec, &bytes, &header);
	return op_hash_bytes(bytes.at, bytes.len);
}

/* Encodes the totals and the bookmarks of the segment's windows. */
static void put_windows(struct op_buffer *out, const struct op_segment *segment)
{
	OP_AUTO_FREE struct op_buffer marks = { 0 };
	struct op_outline sum = { .start_wall_ns = segment->windows.len ? UINT64_MAX : 0 };

	OP_EACH (window, segment->windows) {
		sum.closed_ns = window->start_ns + window->length_ns;
		sum.closed_wall_ns = window->start_wall_ns + window->length_ns;
		sum.start_wall_ns = OP_MIN(sum.start_wall_ns, window->start_wall_ns);
		sum.end_wall_ns = OP_MAX(sum.end_wall_ns, sum.closed_wall_ns);
		sum.recorded_ns += window->length_ns;
		sum.longest_window_ns = OP_MAX(sum.longest_window_ns, window->length_ns);
		for (size_t i = 0; i < segment->header.event_count; i++)
			sum.samples += op_is_in_totals(&segment->header, i)
					       ? window->counts[i].samples
					       : 0;
		if (window->mark) {
			op_put_cstring(&marks, window->mark);
			OP_PUT_NUMBERS(&marks, sum.closed_wall_ns, window->last_sequence);
		}
	}
	OP_PUT_NUMBERS(out, sum.start_wall_ns, sum.end_wall_ns, sum.closed_ns, sum.closed_wall_ns,
		       sum.recorded_ns, sum.longest_window_ns, sum.samples);
	op_put_sized(out, marks.at, marks.len);
}

void op_put_outline_blocks(struct op_codec *codec, struct op_buffer *out,
			   const struct op_segment *segment, uint64_t disk_bytes)
{
	OP_AUTO_FREE struct op_buffer payload = { 0 };
	const struct op_header *header = &segment->header;

	op_put(&payload, header->session_uuid, sizeof header->session_uuid);
	op_put_cstring(&payload, header->machine.boot_id);
	for (size_t i = 0; i < header->event_count; i++)
		op_put_format(&payload, "%s%s", i ? "," : "", header->events[i].name);
	op_put_cstring(&payload, "");
	OP_PUT_NUMBERS(&payload, hash_header(codec, *header), disk_bytes);
	put_windows(&payload, segment);
	op_block_put(codec, out, OP_BLOCK_OUTLINE, &payload, 1);
	payload.len = 0;
	OP_EACH (image, segment->tables.images)
		if (*image->kept)
			op_put_cstring(&payload, image->kept);
	op_block_put(codec, out, OP_BLOCK_KEPT, &payload, 1);
}

static bool take_outline(struct op_cursor in, struct op_strings *strings,
			 struct op_outline *outline)
{
	uint64_t *const numbers[] = { &outline->header_hash,   &outline->disk_bytes,
				      &outline->start_wall_ns, &outline->end_wall_ns,
				      &outline->closed_ns,     &outline->closed_wall_ns,
				      &outline->recorded_ns,   &outline->longest_window_ns,
				      &outline->samples };

	op_take_into(&in, outline->session_uuid, sizeof outline->session_uuid);
	outline->boot_id = op_strings_add(strings, op_take_cstring(&in));
	outline->events = op_strings_add(strings, op_take_cstring(&in));
	for (size_t i = 0; i < OP_LEN(numbers); i++)
		*numbers[i] = op_take_varint(&in);
	outline->marks.len = 0;
	for (struct op_cursor marks = op_take_sized(&in); marks.left;) {
		struct op_mark mark = { .text = op_strings_add(strings, op_take_cstring(&marks)) };

		mark.wall_ns = op_take_varint(&marks);
		mark.sequence = op_take_varint(&marks);
		memcpy(mark.session_uuid, outline->session_uuid, sizeof mark.session_uuid);
		OP_PUSH(outline->marks, mark);
	}
	return !in.overrun;
}

/* Decodes the contents of an outline file. Returns false if they are damaged or too new. */
static bool take_blocks(struct op_codec *codec, const struct op_buffer *bytes,
			struct op_outlines *outlines, struct op_outline *outline)
{
	struct op_block_walk walk = { .in = op_buffer_cursor(bytes) };
	struct op_block brief, kept;

	if (!op_block_next(&walk, &brief) || !op_block_next(&walk, &kept) || walk.damaged ||
	    brief.version > OP_FORMAT_VERSION || brief.type != OP_BLOCK_OUTLINE ||
	    kept.type != OP_BLOCK_KEPT ||
	    !take_outline(op_block_payload(codec, &brief), &outlines->strings, outline))
		return false;
	if (outlines->see_kept)
		for (struct op_cursor names = op_block_payload(codec, &kept); names.left;)
			outlines->see_kept(outlines->context, outline, op_take_cstring(&names));
	return true;
}

/* Computes an outline from a decoded segment, by encoding an outline file and decoding it. */
static void compute_outline(struct op_segment_file *file, uint64_t disk_bytes,
			    struct op_outlines *outlines, struct op_outline *outline)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	if (!file->has_header)
		file->segment.header = (struct op_header){ 0 };
	op_put_outline_blocks(&file->codec, &bytes, &file->segment, disk_bytes);
	take_blocks(&file->codec, &bytes, outlines, outline);
}

static void find_rollups(int dir, struct op_outline *outline)
{
	for (unsigned i = 0; i < OP_ROLLUPS; i++) {
		if (faccessat(dir, op_rollups[i].file, F_OK, 0))
			continue;
		outline->rollups |= 1U << i;
		outline->rollup_bytes += op_disk_use(dir, op_rollups[i].file);
	}
}

struct op_error *op_outlines_add(int set_dir, const struct op_segment_name *name,
				 struct op_outlines *outlines)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file file = { 0 };
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO(op_outline_deinit) struct op_outline outline = { .name = *name };
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, name->text);

	OP_TRY(op_read_or_empty(dir, OP_OUTLINE_FILE, &file.bytes, NULL));
	find_rollups(dir, &outline);
	if (take_blocks(&file.codec, &file.bytes, outlines, &outline)) {
		outline.disk_bytes += outline.rollup_bytes;
	} else {
		outline.is_damaged = !faccessat(dir, OP_OUTLINE_FILE, F_OK, 0);
		outline.is_unstored = !outline.is_damaged;
		OP_TRY(op_read_or_empty(dir, OP_TABLES_FILE, &file.bytes,
					&outlines->has_unread_files));
		OP_TRY(op_segment_check_present(set_dir, name));
		OP_TRY(op_segment_file_decode(&file, &strings, OP_AS_STORED));
		compute_outline(&file, op_disk_use(dir, "."), outlines, &outline);
	}
	OP_PUSH(*outlines, outline);
	outline.marks.at = NULL;
	return NULL;
}

static struct op_error *read_all(int set_dir, struct op_outlines *outlines)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file journal = { 0 };
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };
	OP_AUTO_FREE struct op_segment_names names = { 0 };

	OP_TRY(op_read_or_empty(set_dir, OP_JOURNAL, &journal.bytes, &outlines->has_unread_files));
	OP_TRY(op_segment_file_decode(&journal, &strings, OP_AS_STORED));
	OP_TRY(op_segments_list(set_dir, &names, NULL));
	OP_EACH (name, names)
		OP_TRY(op_outlines_add(set_dir, name, outlines));
	if (journal.has_header && journal.segment.windows.len &&
	    !op_segments_reach(&names, journal.segment.header.first_sequence)) {
		struct op_outline outline = { op_segment_name_of(&journal.segment),
					      .is_journal = true,
					      .is_unstored =
						      journal.segment.header.predates_limits };

		compute_outline(&journal, journal.bytes.len, outlines, &outline);
		OP_PUSH(*outlines, outline);
	}
	return NULL;
}

struct op_error *op_outlines_read(int set_dir, struct op_outlines *outlines)
{
	size_t before = outlines->len;

	for (int tries = 1;; tries++) {
		struct op_error *err = read_all(set_dir, outlines);

		if (!err || err->errnum != ESTALE || tries == MOST_TRIES)
			return err;
		op_error_free(err);
		while (outlines->len > before)
			op_outline_deinit(&outlines->at[--outlines->len]);
	}
}
