#include "libdb/segment/writer.h"

#include "libdb/format/metric_blocks.h"
#include "libdb/keeper.h"
#include "libdb/segment/file.h"
#include "libdb/segment/outline.h"
#include "libdb/segment/seal.h"
#include "libutil/file.h"

#include <sys/random.h>
#include <unistd.h>

#define COPY_STEP OP_MIB

struct op_writer {
	const struct op_session *session;
	const char *set;
	struct op_header header;
	struct op_codec codec;
	int set_dir, journal; /* Descriptors; -1 between segments. */
	uint64_t journal_size, next_sequence;
	struct op_table_sizes stored;
	struct op_metric_encoder
		metrics; /* It starts afresh if a block may be missing from the journal. */
	/*
	 * All of the segment's table blocks, of which the journal has the first `tables_written`
	 * bytes. Later windows refer to their entries, so they outlast a failed write and a lost
	 * journal.
	 */
	struct op_buffer tables;
	size_t tables_written;
	/* The counts of the windows that could not be written. */
	struct op_counts dropped[OP_MOST_EVENTS];
	uint64_t dropped_side_band; /* The sum of their `lost_side_band`. */
	bool has_partial_write;	    /* A failed write may have left bytes past `journal_size`. */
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
	uint64_t next = last.len ? last.at->name.last + 1 : 0;

	/*
	 * The numbers of a last segment that was deleted are not used again: they may have been
	 * pushed.
	 */
	if (!last.len || next > writer->header.first_sequence ||
	    memcmp(uuid, last.at->session_uuid, sizeof last.at->session_uuid) != 0)
		writer->next_sequence = next;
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
	op_failed(op_session_repair(writer->session)); /* A failure that matters shows below. */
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

struct op_writer *op_writer_new(const struct op_session *session, const char *set,
				const struct op_header *header)
{
	struct op_writer *writer = OP_NEW(struct op_writer);

	*writer = (struct op_writer){
		.session = session, .set = set, .header = *header, .set_dir = -1, .journal = -1
	};
	return writer;
}

struct op_error *op_writer_open(const struct op_session *session, const char *set,
				const struct op_header *header, struct op_writer **out)
{
	struct op_writer *writer = op_writer_new(session, set, header);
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
				      O_RDWR | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0644);

	if (fd < 0 || fchmod(fd, 0644) || fsync(writer->set_dir))
		return op_fail_errno("cannot create the journal");
	writer->journal = op_take_fd(&fd);
	writer->journal_size = writer->tables_written = 0;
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

static bool is_journal_intact(const struct op_writer *writer)
{
	OP_AUTO_FREE char *path = op_format("samples/%s/" OP_JOURNAL, writer->set);
	struct stat info;

	return op_is_at(writer->session->dir, path, writer->journal) &&
	       !fstat(writer->journal, &info) && (uint64_t)info.st_size >= writer->journal_size;
}

/* Fills the new journal from the deleted one that `old` had. */
static bool restore_windows(struct op_writer *writer, const struct op_writer *old)
{
	OP_AUTO_FREE uint8_t *bytes = op_resize(NULL, COPY_STEP, 1);
	OP_AUTO_FREE struct op_segment_names sealed = { 0 };
	struct stat info;

	/* A journal that was only moved still has its windows, and they must not count twice. */
	if (fstat(old->journal, &info) || info.st_nlink ||
	    op_failed(op_segments_list(writer->set_dir, &sealed, NULL)) ||
	    op_segments_reach(&sealed, old->header.first_sequence))
		return false;
	writer->has_partial_write = true;
	for (uint64_t done = 0, step; done < old->journal_size; done += step) {
		step = OP_MIN(old->journal_size - done, COPY_STEP);
		if (!op_read_at(old->journal, bytes, step, done) ||
		    !op_write_all(writer->journal, bytes, step))
			return false;
	}
	if (fdatasync(writer->journal))
		return false;
	writer->has_partial_write = false;
	writer->header = old->header;
	writer->journal_size = old->journal_size;
	writer->next_sequence = old->next_sequence;
	writer->tables_written = old->tables_written;
	return true;
}

/* Starts another journal if the open one has been deleted, moved away or cut short. */
static struct op_error *repair_journal(struct op_writer *writer)
{
	if (is_journal_intact(writer) || op_session_is_orphaned(writer->session))
		return NULL;
	struct op_writer old = *writer;
	struct op_error *err = start_journal(writer);

	if (err) {
		writer->header = old.header;
		writer->next_sequence = old.next_sequence;
		return err;
	}
	if (restore_windows(writer, &old))
		op_note(writer->session->repairs,
			"the journal was removed, and has been restored with all its samples");
	else
		op_note(writer->session->repairs,
			"the journal was removed or cut short, and has been started again; it had "
			"%" PRIu64 " windows, which may be lost",
			old.next_sequence - old.header.first_sequence);
	undo_partial_write(writer);
	close(old.journal);
	return NULL;
}

static struct op_error *write_window(struct op_writer *writer, struct op_commit *commit)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	struct op_row_columns columns = { 0 };

	OP_TRY(writer->journal < 0 ? start_journal(writer) : repair_journal(writer));
	if (!writer->journal_size) {
		op_put_header_blocks(&writer->codec, &bytes, &writer->header);
		op_metric_encoder_deinit(&writer->metrics);
	}
	if (writer->tables.len)
		op_put(&bytes, writer->tables.at + writer->tables_written,
		       writer->tables.len - writer->tables_written);
	OP_EACH (group, commit->groups) {
		group->window = (uint32_t)(writer->next_sequence - writer->header.first_sequence);
		op_columns_add(&columns, group);
	}
	op_put_rows_block(&writer->codec, &bytes, &columns);
	op_put(&bytes, commit->trace.at, commit->trace.len);
	if (commit->metrics)
		op_put_metrics_block(
			&writer->metrics, &writer->codec, &bytes,
			(uint32_t)(writer->next_sequence - writer->header.first_sequence),
			commit->metrics);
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
		writer->tables_written = writer->tables.len;
		/* The segment before is no longer the newest, so the keeper may now change it. */
		if (is_first)
			op_keeper_wake(writer->session->keeper);
		return NULL;
	}
	struct op_error *err = op_fail_errno("cannot write to the journal");

	op_metric_encoder_deinit(&writer->metrics);
	writer->has_partial_write = true;
	undo_partial_write(writer);
	return err;
}

struct op_error *op_writer_append(struct op_writer *writer, struct op_commit *commit)
{
	struct op_counts *counts = commit->window.counts;

	op_put_table_blocks(&writer->codec, &writer->tables, &commit->fresh, &writer->stored);
	for (size_t i = 0; i < writer->header.event_count; i++)
		op_counts_add(&counts[i], &writer->dropped[i]);
	commit->window.lost_side_band += writer->dropped_side_band;

	struct op_error *err = write_window(writer, commit);

	writer->dropped_side_band = err ? commit->window.lost_side_band : 0;
	memset(writer->dropped, 0, sizeof writer->dropped);
	for (size_t i = 0; err && i < writer->header.event_count; i++)
		writer->dropped[i] = (struct op_counts){ .lost = counts[i].samples + counts[i].lost,
							 .filtered = counts[i].filtered,
							 .throttled = counts[i].throttled };
	return explain(writer, err);
}

struct op_error *op_writer_seal(struct op_writer *writer)
{
	if (writer->journal >= 0) {
		op_failed(repair_journal(writer));
		undo_partial_write(writer);
	}
	OP_AUTO_CLOSE int set_dir = op_take_fd(&writer->set_dir);

	op_close_at(&writer->journal);
	writer->stored = (struct op_table_sizes){ 0 };
	writer->tables.len = writer->tables_written = 0;
	return set_dir < 0 ? NULL : explain(writer, op_seal_journal(set_dir));
}

void op_writer_free(struct op_writer *writer)
{
	if (!writer)
		return;
	op_close_at(&writer->journal);
	op_close_at(&writer->set_dir);
	op_codec_deinit(&writer->codec);
	op_metric_encoder_deinit(&writer->metrics);
	free(writer->tables.at);
	free(writer);
}
