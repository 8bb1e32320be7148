#include "libdb/segment/reader.h"

#include "libdb/segment/file.h"
#include "libutil/file.h"

#include <errno.h>

static enum op_decoding decoding_for(const struct op_reading *reading)
{
	return reading->with_stacks || reading->with_nodes ? OP_WITH_STACKS : OP_FLAT;
}

/* Adds a line about a damaged file to `reading->damage`. `missing` counts the lost samples. */
static void note_damage(const struct op_reading *reading, const char *dir, const char *name,
			uint64_t missing, bool is_gone)
{
	const char *how = is_gone ? "is missing or empty" : "is damaged";

	OP_PUSH(*reading->damage, missing ? op_format("%s/%s %s: %" PRIu64 " samples are left out",
						      dir, name, how, missing)
					  : op_format("%s/%s %s", dir, name, how));
}

static uint64_t samples_in_windows(const struct op_segment *segment)
{
	uint64_t samples = 0;

	OP_EACH (window, segment->windows)
		for (size_t i = 0; i < segment->header.event_count; i++)
			samples += window->counts[i].samples;
	return samples;
}

/* If the list of sample files was lost, they are whatever else the directory holds. */
static void guess_files(int dir, struct op_segment_file *file, struct op_strings *strings)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	file->files.len = 0;
	op_failed(op_list_dir(dir, ".", &names));
	OP_EACH (name, names)
		if (strcmp(*name, OP_TABLES_FILE) != 0 && strcmp(*name, OP_OUTLINE_FILE) != 0 &&
		    !op_starts_with(*name, OP_ROLLUP_PREFIX))
			OP_PUSH(file->files, { op_strings_add(strings, *name), 0 });
}

/* A sealed segment, in memory, so that it is seen whole even if it is removed meanwhile. */
struct loaded {
	struct op_segment_file file;
	OP_VEC(struct op_buffer) rows; /* The bytes of each sample file. */
};

static void loaded_deinit(struct loaded *loaded)
{
	op_segment_file_deinit(&loaded->file);
	OP_EACH (bytes, loaded->rows)
		free(bytes->at);
	free(loaded->rows.at);
}

/* A file of rows is named for its event's number, as in "rows.0-cpu-clock". */
static bool is_needed(const struct op_segment_file *file, size_t i,
		      const struct op_reading *reading)
{
	const struct op_header *header = &file->segment.header;
	const char *name = file->files.at[i].name;
	size_t event = op_starts_with(name, "rows.") ? strtoul(name + strlen("rows."), NULL, 10)
						     : SIZE_MAX;

	return event >= header->event_count ||
	       !(reading->unneeded_kinds >> header->events[event].kind & 1);
}

static struct op_error *load(int set_dir, const struct op_segment_name *name,
			     const struct op_reading *reading, struct loaded *loaded)
{
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, name->text);
	struct op_segment_file *file = &loaded->file;

	OP_TRY(op_read_or_empty(dir, OP_TABLES_FILE, &file->bytes, NULL));
	OP_TRY(op_segment_file_decode(file, reading->strings, decoding_for(reading)));
	if (!file->has_file_list)
		guess_files(dir, file, reading->strings);
	OP_EXTEND(loaded->rows, reading->group ? file->files.len : 0);
	for (size_t i = 0; i < loaded->rows.len; i++)
		if (is_needed(file, i, reading))
			OP_TRY(op_read_or_empty(dir, file->files.at[i].name, &loaded->rows.at[i],
						NULL));
	return op_segment_check_present(set_dir, name);
}

static struct op_error *read_sealed(int set_dir, const char *set_path,
				    const struct op_segment_name *name,
				    const struct op_reading *reading)
{
	OP_AUTO(loaded_deinit) struct loaded loaded = { 0 };
	OP_AUTO_FREE char *path = op_format("%s/%s", set_path, name->text);
	struct op_segment_file *file = &loaded.file;

	OP_TRY(load(set_dir, name, reading, &loaded));
	if (file->damaged || file->torn || !file->has_header || !file->has_file_list)
		note_damage(reading, path, OP_TABLES_FILE, 0, !file->bytes.len);
	if (!file->has_header || !reading->segment(reading->context, &file->segment))
		return NULL;
	uint64_t listed = 0, expected = samples_in_windows(&file->segment);

	OP_EACH (entry, file->files)
		listed += entry->samples;
	/* The files hold too few samples if the journal was damaged before it was sealed. */
	if (file->has_file_list && listed < expected)
		note_damage(reading, set_path, name->text, expected - listed, false);
	for (size_t i = 0; i < loaded.rows.len; i++) {
		const struct op_sample_file *entry = &file->files.at[i];
		uint64_t found = op_segment_visit_rows(file, op_buffer_cursor(&loaded.rows.at[i]),
						       false, reading);

		if (found < entry->samples && is_needed(file, i, reading))
			note_damage(reading, path, entry->name, entry->samples - found,
				    !loaded.rows.at[i].len);
	}
	if (!op_segment_visit_trace(file, reading))
		note_damage(reading, path, OP_TABLES_FILE, 0, false);
	if (reading->segment_end)
		reading->segment_end(reading->context, &file->segment);
	return NULL;
}

/* A roll-up ends with an empty list of files, so one that was cut short lacks that. */
static bool decode_rollup(struct op_segment_file *file, const struct op_reading *reading)
{
	file->segment.is_summary = true;
	return !op_failed(op_segment_file_decode(file, reading->strings, decoding_for(reading))) &&
	       !file->damaged && !file->torn && file->has_header && file->has_file_list;
}

static bool load_rollup(int set_dir, const struct op_segment_name *name, enum op_rollup rollup,
			const struct op_reading *reading, struct op_segment_file *file)
{
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, name->text);

	return !op_failed(op_read_or_empty(dir, op_rollups[rollup].file, &file->bytes, NULL)) &&
	       decode_rollup(file, reading) && file->segment.header.first_sequence == name->first;
}

static void visit_rollup(struct op_segment_file *file, const struct op_reading *reading)
{
	if (!reading->segment(reading->context, &file->segment))
		return;
	op_segment_visit_rows(file, op_buffer_cursor(&file->bytes), false, reading);
	if (reading->segment_end)
		reading->segment_end(reading->context, &file->segment);
}

bool op_rollup_is_whole(int set_dir, const struct op_segment_name *name, enum op_rollup rollup)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file file = { 0 };
	OP_AUTO(op_strings_deinit) struct op_strings strings = { 0 };

	return load_rollup(set_dir, name, rollup, &(struct op_reading){ .strings = &strings },
			   &file);
}

void op_rollup_read_bytes(struct op_buffer bytes, const struct op_reading *reading)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file file = { .bytes = bytes };

	if (decode_rollup(&file, reading))
		visit_rollup(&file, reading);
}

/*
 * Returns how many of the segments a roll-up stands for. That is 0 unless it covers an unbroken run
 * of them exactly, as it does not once one of them has been merged or removed.
 */
static size_t count_covered(const struct op_segment *rollup, const struct op_segment_name *names,
			    size_t count)
{
	struct op_segment_name range = op_segment_name_of(rollup);

	for (size_t i = 0; i < count && names[i].grain == range.grain &&
			   (!i || names[i].first == names[i - 1].last + 1);
	     i++)
		if (names[i].last == range.last)
			return i + 1;
	return 0;
}

/*
 * Reads the coarsest roll-up in `usable` of the first of `count` segments. Returns how many of them
 * it stood for, or 0 if none could be used.
 */
static size_t read_rollup(int set_dir, const struct op_segment_name *names, size_t count,
			  unsigned usable, const struct op_reading *reading)
{
	for (enum op_rollup rollup = OP_ROLLUPS; rollup--;) {
		OP_AUTO(op_segment_file_deinit) struct op_segment_file file = { 0 };
		size_t covered;

		if (!(usable >> rollup & 1) ||
		    !load_rollup(set_dir, names, rollup, reading, &file) ||
		    !(covered = count_covered(&file.segment, names, count)) ||
		    (rollup >= OP_FIRST_LONG_ROLLUP &&
		     !reading->takes_long_rollup(reading->context, &file.segment)))
			continue;
		visit_rollup(&file, reading);
		return covered;
	}
	return 0;
}

static unsigned usable_rollups(const struct op_outline *outline, const struct op_reading *reading)
{
	return reading->rollups ? outline->rollups & reading->rollups(reading->context, outline)
				: 0;
}

struct op_error *op_segment_read_outlined(int set_dir, const char *set_path,
					  const struct op_outline *outline,
					  const struct op_reading *reading)
{
	return read_rollup(set_dir, &outline->name, 1,
			   usable_rollups(outline, reading) & OP_SHORT_ROLLUPS, reading)
		       ? NULL
		       : read_sealed(set_dir, set_path, &outline->name, reading);
}

/* Reads the segment at `*at`, and moves `*at` past it, or past all that its roll-up stood for. */
static struct op_error *read_next(int set_dir, const char *set_path,
				  const struct op_segment_names *names, size_t *at,
				  const struct op_reading *reading)
{
	OP_AUTO(op_outlines_deinit) struct op_outlines outline = { 0 };
	const struct op_segment_name *name = &names->at[(*at)++];

	if (!reading->wants && !reading->rollups)
		return read_sealed(set_dir, set_path, name, reading);
	OP_TRY(op_outlines_add(set_dir, name, &outline));
	if (reading->wants && !reading->wants(reading->context, outline.at))
		return NULL;
	size_t covered = read_rollup(set_dir, name, names->len + 1 - *at,
				     usable_rollups(outline.at, reading), reading);

	*at += covered - !!covered;
	return covered ? NULL : read_sealed(set_dir, set_path, name, reading);
}

/*
 * A segment that is gone when its turn comes has been merged, or has aged out. Reading goes on
 * from a new list, unless that would leave a hole or count something twice.
 */
static struct op_error *read_segments(int set_dir, const char *set_path,
				      struct op_segment_names *names,
				      const struct op_reading *reading)
{
	uint64_t unread = 0; /* The first sequence number that has not been read. */

	OP_TRY(op_wrap(op_segments_list(set_dir, names, NULL), "%s", set_path));
	for (size_t at = 0; at < names->len;) {
		struct op_segment_name name = names->at[at];
		struct op_error *err = op_wrap(read_next(set_dir, set_path, names, &at, reading),
					       "%s/%s", set_path, name.text);

		if (!err) {
			unread = names->at[at - 1].last + 1;
			continue;
		}
		if (err->errnum != ESTALE || op_failed(op_segments_list(set_dir, names, NULL)))
			return err;
		for (at = 0; at < names->len && names->at[at].last < unread;)
			at++;
		if (unread && (at == names->len || names->at[at].first != name.first))
			return err;
		op_error_free(err);
	}
	return NULL;
}

static void read_journal(struct op_segment_file *journal, const char *set_path,
			 const struct op_reading *reading)
{
	uint64_t expected = 0, found = 0;

	if (journal->has_header && reading->segment(reading->context, &journal->segment)) {
		found = op_segment_visit_rows(journal, op_buffer_cursor(&journal->bytes), true,
					      reading);
		expected = reading->group ? samples_in_windows(&journal->segment) : 0;
		journal->damaged += !op_segment_visit_trace(journal, reading);
		if (reading->segment_end)
			reading->segment_end(reading->context, &journal->segment);
	}
	if (journal->damaged || found < expected)
		note_damage(reading, set_path, OP_JOURNAL, found < expected ? expected - found : 0,
			    false);
}

/*
 * The journal is read before the directory is listed. If the journal is sealed in between, its
 * segment is in the list and is read instead. The other order could miss both.
 */
struct op_error *op_samples_read(int set_dir, const char *set_path,
				 const struct op_reading *reading)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file journal = { 0 };
	OP_AUTO_FREE struct op_segment_names names = { 0 };

	OP_TRY(op_wrap(op_read_or_empty(set_dir, OP_JOURNAL, &journal.bytes, NULL), "%s",
		       set_path));
	OP_TRY(op_segment_file_decode(&journal, reading->strings, decoding_for(reading)));
	OP_TRY(read_segments(set_dir, set_path, &names, reading));
	if (!journal.has_header ||
	    !op_segments_reach(&names, journal.segment.header.first_sequence))
		read_journal(&journal, set_path, reading);
	return NULL;
}
