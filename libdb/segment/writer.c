#include "libdb/segment/writer.h"

#include "libdb/keeper.h"
#include "libdb/segment/file.h"
#include "libdb/segment/outline.h"
#include "libdb/segment/seal.h"
#include "libutil/file.h"

#include <sys/random.h>
#include <unistd.h>

struct op_writer {
	const struct op_session *session;
	const char *set;
	struct op_header header;
	struct op_codec codec;
	int set_dir, journal; /* Descriptors; -1 between segments. */
	uint64_t journal_size, next_sequence;
	struct op_table_sizes stored;
	/*
	 * Table blocks that are not in the journal yet. They outlast a failed write, because later
	 * windows refer to their entries.
	 */
	struct op_buffer unwritten;
	/* The counts of the windows that could not be written. */
	struct op_counts dropped[OP_MOST_EVENTS];
	bool has_partial_write; /* A failed write may have left bytes past `journal_size`. */
};

/* Carries on the UUID and the sequence numbers of the last segment. */
static struct op_error *continue_set(struct op_writer *writer)
{
	OP_AUTO(op_outlines_deinit) struct op_outlines last = { 0 };
	OP_AUTO_FREE struct op_segment_names names = { 0 };
	uint8_t *uuid = writer->header.session_uuid;

	OP_TRY(op_segments_list(writer->set_dir, &names, NULL));
	if (names.len)
		OP_TRY(op_outlines_add(writer->set_dir, &names.at[names.len - 1], &last));
	writer->next_sequence = last.len ? last.at->name.last + 1 : 0;
	if (last.len && last.at->session_uuid[6]) {
		memcpy(uuid, last.at->session_uuid, sizeof writer->header.session_uuid);
	} else if (getrandom(uuid, sizeof writer->header.session_uuid, 0) > 0) {
		uuid[6] = (uuid[6] & 0x0f) | 0x40; /* RFC 4122, version 4 */
		uuid[8] = (uuid[8] & 0x3f) | 0x80;
	}
	writer->header.first_sequence = writer->next_sequence;
	return NULL;
}

static struct op_error *open_set(struct op_writer *writer)
{
	op_close_at(&writer->set_dir);
	OP_TRY(op_session_make_set(writer->session, writer->set, &writer->set_dir));
	OP_TRY(op_seal_journal(writer->set_dir));
	return continue_set(writer);
}

static struct op_error *explain(const struct op_writer *writer, struct op_error *err)
{
	if (err && err->remedy)
		return op_wrap(err, "%s", writer->session->path);
	return op_remedy(op_wrap(err, "%s", writer->session->path),
			 "make that disk writable and free some space there, or choose another "
			 "--session-dir");
}

struct op_error *op_writer_open(const struct op_session *session, const char *set,
				const struct op_header *header, struct op_writer **out)
{
	struct op_writer *writer = OP_NEW(struct op_writer);

	*writer = (struct op_writer){
		.session = session, .set = set, .header = *header, .set_dir = -1, .journal = -1
	};
	struct op_error *err = explain(writer, open_set(writer));

	*out = err ? NULL : writer;

	if (err)
		op_writer_free(writer);
	return err;
}

static struct op_error *start_journal(struct op_writer *writer)
{
	OP_TRY(open_set(writer));
	OP_AUTO_CLOSE int fd = openat(writer->set_dir, OP_JOURNAL,
				      O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0644);

	if (fd < 0 || fchmod(fd, 0644) || fsync(writer->set_dir))
		return op_fail_errno("cannot create the journal");
	writer->journal = op_take_fd(&fd);
	writer->journal_size = 0;
	writer->has_partial_write = false;
	return NULL;
}

/* Truncates what a failed write left in the journal. Returns false if that fails. */
static bool undo_partial_write(struct op_writer *writer)
{
	writer->has_partial_write = writer->has_partial_write &&
				    ftruncate(writer->journal, (off_t)writer->journal_size);
	return !writer->has_partial_write;
}

static struct op_error *write_window(struct op_writer *writer, struct op_commit *commit)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	struct op_row_columns columns = { 0 };

	if (writer->journal < 0)
		OP_TRY(start_journal(writer));
	if (!writer->journal_size)
		op_put_header_blocks(&writer->codec, &bytes, &writer->header);
	op_put(&bytes, writer->unwritten.at, writer->unwritten.len);
	OP_EACH (group, commit->groups) {
		group->window = (uint32_t)(writer->next_sequence - writer->header.first_sequence);
		op_columns_add(&columns, group);
	}
	op_put_rows_block(&writer->codec, &bytes, &columns);
	op_put(&bytes, commit->trace.at, commit->trace.len);
	/* A failed write uses up its number too, in case its rows cannot be truncated. */
	commit->window.first_sequence = commit->window.last_sequence = writer->next_sequence++;
	op_put_window_block(&writer->codec, &bytes, &commit->window, writer->header.event_count);

	bool is_first = !writer->journal_size;

	/* An idle machine's empty windows are not worth waking the disk for. */
	if (undo_partial_write(writer) && op_write_all(writer->journal, bytes.at, bytes.len) &&
	    ((!commit->groups.len && !commit->trace.len && !commit->window.mark) ||
	     !fdatasync(writer->journal))) {
		writer->journal_size += bytes.len;
		op_keeper_count(writer->session->keeper, bytes.len);
		writer->unwritten.len = 0;
		/* The segment before is no longer the newest, so the keeper may now change it. */
		if (is_first)
			op_keeper_wake(writer->session->keeper);
		return NULL;
	}
	struct op_error *err = op_fail_errno("cannot write to the journal");

	writer->has_partial_write = true;
	undo_partial_write(writer);
	return err;
}

struct op_error *op_writer_append(struct op_writer *writer, struct op_commit *commit)
{
	struct op_counts *counts = commit->window.counts;

	op_put_table_blocks(&writer->codec, &writer->unwritten, &commit->fresh, &writer->stored);
	for (size_t i = 0; i < writer->header.event_count; i++)
		op_counts_add(&counts[i], &writer->dropped[i]);

	struct op_error *err = write_window(writer, commit);

	memset(writer->dropped, 0, sizeof writer->dropped);
	for (size_t i = 0; err && i < writer->header.event_count; i++)
		writer->dropped[i] = (struct op_counts){ .lost = counts[i].samples + counts[i].lost,
							 .filtered = counts[i].filtered,
							 .throttled = counts[i].throttled };
	return explain(writer, err);
}

struct op_error *op_writer_seal(struct op_writer *writer)
{
	OP_AUTO_CLOSE int set_dir = op_take_fd(&writer->set_dir);

	if (writer->journal >= 0)
		undo_partial_write(writer);

	op_close_at(&writer->journal);
	writer->stored = (struct op_table_sizes){ 0 };
	writer->unwritten.len = 0;
	return set_dir < 0 ? NULL : explain(writer, op_seal_journal(set_dir));
}

void op_writer_free(struct op_writer *writer)
{
	if (!writer)
		return;
	op_close_at(&writer->journal);
	op_close_at(&writer->set_dir);
	op_codec_deinit(&writer->codec);
	free(writer->unwritten.at);
	free(writer);
}
