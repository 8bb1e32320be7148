/*
 * Appends windows to a set of samples. Only the holder of the session's lock may have a writer.
 * Not thread-safe.
 */
#pragma once

#include "libdb/format/model.h"
#include "libdb/session.h"

struct op_writer;

/* One window, with the table entries that are new since the last. */
struct op_commit {
	struct op_window window; /* the writer numbers it */
	struct op_tables fresh;
	OP_VEC(struct op_group) groups;
	struct op_buffer trace; /* whole blocks */
};

/*
 * Seals whatever journal a crash left in samples/`set`. The session, the name and the header's
 * strings are borrowed. The writer fills in the header's UUID and sequence number.
 */
struct op_error *op_writer_open(const struct op_session *session, const char *set,
				const struct op_header *header, struct op_writer **out);
/* If this fails, the window's samples are counted as lost in the next one that is written. */
struct op_error *op_writer_append(struct op_writer *writer, struct op_commit *commit);

/*
 * Ends the segment, also when it fails: the next commit's tables start from zero again. Until
 * then the writer has nothing open, so the set may be renamed or removed.
 */
struct op_error *op_writer_seal(struct op_writer *writer);
void op_writer_free(struct op_writer *writer); /* Does not seal. Accepts NULL. */
