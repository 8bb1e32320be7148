/*
 * The daemon's log: time-stamped lines in the session directory. Any thread may write to it. The
 * log has a thread of its own, so a stuck disk holds up no writer for long.
 */
#pragma once

#include "libdb/session.h"
#include "libutil/worker.h"

struct log {
	int fd;
	bool has_journal; /* Standard error leads to the journal, which gets each line too. */
	struct op_worker *writer; /* It is NULL until the log is open. */
	struct op_notes notes;	  /* A note that is sent here becomes a line of the log. */
};

/* Opens the log for appending. Whenever the log passes 1 MB, its older half is dropped. */
struct op_error *log_open(struct log *log, const struct op_session *session);
/* Makes the log again if it was removed, with its old lines, or moved away, without them. */
struct op_error *log_repair(struct log *log, const struct op_session *session);
/* Writes the remaining lines, and closes the log. It need not have been opened, if `fd` is -1. */
void log_close(struct log *log);
