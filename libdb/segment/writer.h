/*
 * Appends windows to the journal of a set of samples. The journal is the file that holds the open
 * segment. Only the holder of the session's lock may have a writer. A writer is not thread-safe.
 *
 * If the journal or a folder above it is deleted, the next append makes it again. The writer still
 * has the old journal open, so it usually restores the windows too. It tells `session->repairs`.
 */
#pragma once

#include "libdb/format/metrics.h"
#include "libdb/format/model.h"
#include "libdb/session.h"

struct op_writer;

/* One window to append. The caller owns all of it. */
struct op_commit {
	struct op_window window;	/* The writer sets its sequence numbers. */
	struct op_tables fresh;		/* The table entries that are new since the last commit. */
	OP_VEC(struct op_group) groups; /* The writer sets each group's `window`. */
	struct op_buffer trace;		/* Encoded trace blocks, if there are any. */
	const struct op_metrics *metrics; /* It may be NULL. */
};

/*
 * Opens samples/`set` for writing, and seals any journal that a crash left there. The caller owns
 * `*out`, which borrows the session, the set's name and the header's strings. The writer supplies
 * the header's UUID and sequence number.
 */
struct op_error *op_writer_open(const struct op_session *session, const char *set,
				const struct op_header *header, struct op_writer **out);
/* The same, but the set is not touched until the first append, so another writer may finish first.
 */
struct op_writer *op_writer_new(const struct op_session *session, const char *set,
				const struct op_header *header);
/*
 * Appends a window, and syncs it unless it is empty. If this fails, the window's samples are
 * counted as lost in the next window that is written.
 */
struct op_error *op_writer_append(struct op_writer *writer, struct op_commit *commit);

/*
 * Seals the open segment. Even if this fails, the segment has ended, so the next commit must number
 * its table entries from zero. Until that commit the writer has no file open, and the set may be
 * renamed or removed.
 */
struct op_error *op_writer_seal(struct op_writer *writer);
void op_writer_free(struct op_writer *writer); /* Does not seal. Accepts NULL. */
