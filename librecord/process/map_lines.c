#include "librecord/process/map_lines.h"

#include "libutil/map_text.h"
#include "libutil/text.h"

#define MOST_REMEMBERED 1000000 /* Past this many lines, the next text is logged whole. */

struct line {
	const char *text;
	uint64_t start, end, hash;
	bool is_needed;
	bool owns_addresses; /* No later lines of the same text cover all of its range. */
};

struct text_lines {
	struct line *at;
	size_t len, cap;
};

/* A space stands in for a map from ranges to numbers. Trimming a mapping preserves the number. */
static void assign(struct op_space *space, const struct line *line, uint64_t number)
{
	op_space_map(space, &(struct op_mapping){ line->start, line->end,
						  .file_offset = number + line->start });
}

static uint64_t number_of(const struct op_mapping *range)
{
	return op_mapping_offset(range, 0);
}

/* As in a report, a line with no name covers no address. */
static void split(struct op_buffer *text, struct text_lines *lines)
{
	struct op_map_line line;

	for (size_t offset = 0; op_next_map_line(text, &offset, &line);)
		if (line.name && line.start < line.start + line.size)
			OP_PUSH(*lines, { line.text, line.start, line.start + line.size,
					  .hash = op_hash_bytes(line.text, strlen(line.text)) });
}

/* A line that a map has twice is new the second time too: its code came back to the address. */
static void mark_new(struct op_map_lines *lines, struct text_lines *text)
{
	OP_EACH (logged, lines->logged)
		logged->count = 0;
	OP_EACH (line, *text) {
		struct op_logged_line key = { .hash = line->hash };
		uint32_t number = OP_INTERN(lines->index, lines->logged, &key, sizeof key.hash);
		struct op_logged_line *logged = &lines->logged.at[number];

		line->is_needed = ++logged->count > logged->most;
		logged->most += line->is_needed;
	}
}

static void mark_displaced(const struct op_map_lines *lines, struct text_lines *text)
{
	OP_AUTO(op_space_deinit) struct op_space owners = { 0 };

	for (size_t i = 0; i < text->len; i++)
		assign(&owners, &text->at[i], i);
	OP_EACH_MAPPING (range, &owners) {
		const struct op_mapping *in_log = op_space_find(&lines->owners, range->start);
		struct line *line = &text->at[number_of(range)];

		line->owns_addresses = true;
		line->is_needed |=
			!in_log || in_log->end < range->end || number_of(in_log) != line->hash;
	}
}

void op_map_lines_take(struct op_map_lines *lines, struct op_buffer *text, struct op_buffer *needed)
{
	OP_AUTO_FREE struct text_lines found = { 0 };
	OP_AUTO(op_space_deinit) struct op_space added = { 0 };

	split(text, &found);
	if (!found.len)
		return;
	if (lines->logged.len > MOST_REMEMBERED)
		op_map_lines_deinit(lines);
	mark_new(lines, &found);
	mark_displaced(lines, &found);
	OP_EACH (line, found) {
		/* An earlier line that is logged now must not take this line's addresses. */
		if (!line->is_needed &&
		    !(line->owns_addresses && op_space_overlap(&added, line->start, line->end)))
			continue;
		op_put_format(needed, "%s\n", line->text);
		assign(&added, line, 0);
		assign(&lines->owners, line, line->hash);
	}
}

void op_map_lines_deinit(struct op_map_lines *lines)
{
	op_space_deinit(&lines->owners);
	free(lines->logged.at);
	free(lines->index.slots);
	*lines = (struct op_map_lines){ 0 };
}
