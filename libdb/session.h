/*
 * A session directory. It holds sets of samples, each a folder in samples/, and the images that
 * they share. Those two folders let in only the session's readers, so what is inside them needs no
 * permissions of its own, and changing the readers is one step. A writer follows no link in it.
 */
#pragma once

#include "libdb/access.h"
#include "libutil/text.h"

#define OP_DAEMON_SESSION_DIR "/var/lib/opscope"
#define OP_HISTORY_SESSION_DIR "/var/lib/opscope-history" /* the service's */
#define OP_SERVICE_CONFIG "/etc/opscope.conf"
#define OP_LOCAL_SESSION_DIR "opscope_data"
#define OP_TRACE_SESSION_DIR "opscope_trace"
#define OP_CURRENT "current"
#define OP_PREVIOUS "previous"
#define OP_LOG_FILE "log"
#define OP_LOCK_FILE "lock"
#define OP_ARCHIVED_SESSION "var/lib/opscope" /* where in an archive its session directory is */

struct op_session {
	char *path;			/* absolute */
	int dir, samples, images, lock; /* -1 where not open */
	struct op_readers readers;
	struct op_keeper *keeper; /* borrowed; NULL unless the writer keeps it within limits */
};

#define OP_SESSION_CLOSED                                                                          \
	{                                                                                          \
		.dir = -1, .samples = -1, .images = -1, .lock = -1                                 \
	}
#define OP_AUTO_SESSION OP_AUTO(op_session_close)

bool op_is_history_dir(const char *path);
bool op_has_history_besides(
	const char *path); /* The service has a directory, and this is another. */
/* If so, adds --history to the error's remedy. NULL stays NULL. */
struct op_error *op_hint_at_history(const char *path, struct op_error *err);
/* For reading. `samples` and `images` stay -1 if nothing was ever recorded. */
struct op_error *op_session_open(struct op_session *session, const char *path);
/* For writing: creates what is missing. Refuses a directory that other users can write to. */
struct op_error *op_session_create(struct op_session *session, const char *path);
void op_session_close(struct op_session *session);

/* Sets who may read the session besides its owner. */
struct op_error *op_session_share(struct op_session *session, struct op_readers readers);
/* For a one-off recording: lets in the user behind sudo, if there is one. */
struct op_error *op_session_share_with_invoker(struct op_session *session);
/* The same for a file or socket at the top of the directory, if it exists. */
struct op_error *op_session_share_file(const struct op_session *session, const char *name);

/* Makes this process the one writer until it closes the session or dies. EBUSY if another is. */
struct op_error *op_session_lock(struct op_session *session);
/* The process that holds the lock, or 0. Not for the holder, which would lose it. */
int op_session_lock_holder(const struct op_session *session);
bool op_session_is_archive(const struct op_session *session);	  /* That is, inside one. */
bool op_session_is_archive_top(const struct op_session *session); /* Given in its place. */

/* The rest needs the lock, and no writer in the middle of a segment. */
struct op_error *op_session_make_set(const struct op_session *session, const char *set, int *dir);
struct op_error *op_session_remove_set(const struct op_session *session, const char *set);
/* Renames the current set. `*saved` is false if it held nothing. */
struct op_error *op_session_save(const struct op_session *session, const char *name, bool *saved);

/* Renames the current set, if it holds anything, over the previous one. */
struct op_error *op_session_make_previous(const struct op_session *session);
/*
 * The same in two steps, for a recording that may come to nothing. The first hides the older
 * previous set. The second drops that, or removes the new current set and moves both back.
 */
struct op_error *op_session_displace(const struct op_session *session, bool *has_moved);
struct op_error *op_session_drop_displaced(const struct op_session *session);
struct op_error *op_session_restore(const struct op_session *session, bool has_moved);
/* Makes `set` the current one, and keeps the current one as the previous. */
struct op_error *op_session_promote(const struct op_session *session, const char *set);

struct op_error *op_session_check_new_name(const struct op_session *session, const char *name);
void op_session_list_sets(const struct op_session *session, struct op_list *names);
