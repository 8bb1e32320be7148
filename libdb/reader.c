#include "libdb/segment.h"

#include "libutil/file.h"

#include <errno.h>

static void note_damage(const struct op_reading *reading, const char *dir, const char *name,
			uint64_t missing)
{
	OP_PUSH(*reading->damage,
		missing ? op_format("%s/%s is damaged: %" PRIu64 " samples are left out", dir, name,
				    missing)
			: op_format("%s/%s is damaged", dir, name));
}

static uint64_t samples_in_windows(const struct op_segment *segment)
{
	uint64_t samples = 0;

	OP_EACH (window, segment->windows)
		for (size_t i = 0; i < segment->header.event_count; i++)
			samples += window->counts[i].samples;
	return samples;
}

/* Without its list, the sample files are whatever else the directory holds. */
static void guess_files(int dir, struct op_segment_file *file, struct op_strings *strings)
{
	OP_AUTO_LIST struct op_list names = { 0 };

	file->files.len = 0;
	op_failed(op_list_dir(dir, ".", &names));
	OP_EACH (name, names)
		if (strcmp(*name, OP_TABLES_FILE) != 0)
			OP_PUSH(file->files, { op_strings_add(strings, *name), 0 });
}

/* A file that is missing or too large is damage. Other failures are the reader's problem. */
static struct op_error *read_or_empty(int dir, const char *name, struct op_buffer *bytes)
{
	struct op_error *err = op_read_file(dir, name, OP_MOST_FILE_BYTES, bytes);

	if (!err || err->errnum == EACCES || err->errnum == EMFILE)
		return err;
	bytes->len = 0;
	op_error_free(err);
	return NULL;
}

static struct op_error *read_segment(int set_dir, const char *set_path, const char *name,
				     const struct op_reading *reading)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file file = { 0 };
	OP_AUTO_FREE char *path = op_format("%s/%s", set_path, name);
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	OP_AUTO_CLOSE int dir = op_open_dir(set_dir, name);

	OP_TRY(read_or_empty(dir, OP_TABLES_FILE, &file.bytes));
	OP_TRY(op_segment_file_decode(&file, reading->strings, reading->with_stacks));
	if (file.damaged || file.torn || !file.has_header || !file.has_file_list)
		note_damage(reading, path, OP_TABLES_FILE, 0);
	if (!file.has_header || !reading->segment(reading->context, &file.segment))
		return NULL;
	if (!file.has_file_list)
		guess_files(dir, &file, reading->strings);
	uint64_t listed = 0, expected = samples_in_windows(&file.segment);

	OP_EACH (entry, file.files)
		listed += entry->samples;
	/* its journal was damaged before it was sealed */
	if (file.has_file_list && listed < expected)
		note_damage(reading, set_path, name, expected - listed);
	OP_EACH (entry, file.files) {
		OP_TRY(read_or_empty(dir, entry->name, &bytes));
		uint64_t found =
			op_segment_visit_rows(&file, op_buffer_cursor(&bytes), false, reading);

		if (found < entry->samples)
			note_damage(reading, path, entry->name, entry->samples - found);
	}
	if (reading->segment_end)
		reading->segment_end(reading->context, &file.segment);
	return NULL;
}

static void read_journal(struct op_segment_file *journal, const char *set_path,
			 const struct op_reading *reading)
{
	uint64_t expected = 0, found = 0;

	if (journal->has_header && reading->segment(reading->context, &journal->segment)) {
		found = op_segment_visit_rows(journal, op_buffer_cursor(&journal->bytes), true,
					      reading);
		expected = samples_in_windows(&journal->segment);
		if (reading->segment_end)
			reading->segment_end(reading->context, &journal->segment);
	}
	if (journal->damaged || found < expected)
		note_damage(reading, set_path, OP_JOURNAL, found < expected ? expected - found : 0);
}

/*
 * The journal is read before the directory is listed. If it is sealed in between, its segment is
 * in the list and is read in its place. The other order could miss both.
 */
struct op_error *op_samples_read(int set_dir, const char *set_path,
				 const struct op_reading *reading)
{
	OP_AUTO(op_segment_file_deinit) struct op_segment_file journal = { 0 };
	OP_AUTO_LIST struct op_list names = { 0 };
	bool sealed = false;

	OP_TRY(op_wrap(read_or_empty(set_dir, OP_JOURNAL, &journal.bytes), "%s", set_path));
	OP_TRY(op_segment_file_decode(&journal, reading->strings, reading->with_stacks));
	OP_TRY(op_wrap(op_list_dir(set_dir, ".", &names), "%s", set_path));
	OP_EACH (name, names) {
		uint64_t first, last;

		if (!op_segment_name_parse(*name, &first, &last))
			continue;
		sealed |= journal.has_header && last >= journal.segment.header.first_sequence;
		OP_TRY(op_wrap(read_segment(set_dir, set_path, *name, reading), "%s/%s", set_path,
			       *name));
	}
	if (!sealed)
		read_journal(&journal, set_path, reading);
	return NULL;
}
