/*
 * A session directory holds sets of samples, and the copies of images that the sets share. A set is
 * a folder in samples/: "current", "previous", or one that the user saved under a name.
 *
 * Only the session's readers can enter samples/ and images/. So the files inside need no
 * permissions of their own, and the readers can be changed in one step. A writer follows no
 * symbolic link in the directory.
 */
#pragma once

#include "libdb/access.h"
#include "libutil/text.h"

#define OP_DAEMON_SESSION_DIR "/var/lib/opscope"
#define OP_HISTORY_SESSION_DIR "/var/lib/opscope-history" /* Where the service records. */
#define OP_SERVICE_CONFIG "/etc/opscope.conf"
#define OP_LOCAL_SESSION_DIR "opscope_data" /* operf's default, in the working directory. */
#define OP_TRACE_SESSION_DIR "opscope_trace"
#define OP_CURRENT "current"   /* The set that is being recorded, or was recorded last. */
#define OP_PREVIOUS "previous" /* The set that the current one replaced. */
#define OP_LOG_FILE "log"
#define OP_LOCK_FILE "lock"
#define OP_ARCHIVED_SESSION "var/lib/opscope" /* The session directory inside an archive. */

/* An open session directory. Initialise it with OP_SESSION_CLOSED. */
struct op_session {
	char *path;			/* Absolute, and owned. */
	int dir, samples, images, lock; /* Descriptors; -1 where not open. */
	struct op_readers readers;	/* Who may read it besides its owner. */
	struct op_keeper *keeper; /* Borrowed; NULL unless limits on size or age are enforced. */
	const struct op_notes *repairs; /* It is told what was deleted under the writer; or NULL. */
};

#define OP_SESSION_CLOSED                                                                          \
	{                                                                                          \
		.dir = -1, .samples = -1, .images = -1, .lock = -1                                 \
	}
#define OP_AUTO_SESSION OP_AUTO(op_session_close)

/* Whether the path is the service's directory. */
bool op_is_history_dir(const char *path);
/* Whether the service's directory exists, and `path` is some other directory. */
bool op_has_history_besides(const char *path);
/* Suggests --history in the remedy if op_has_history_besides(path). Returns `err`, even NULL. */
struct op_error *op_hint_at_history(const char *path, struct op_error *err);
/* Opens a session for reading. `samples` and `images` stay -1 if nothing was ever recorded. */
struct op_error *op_session_open(struct op_session *session, const char *path);
/*
 * Opens a session for writing, and creates what is missing. It refuses a directory that other users
 * can write to.
 */
struct op_error *op_session_create(struct op_session *session, const char *path);
/* Releases the lock and all else. Call it after a failed open too. */
void op_session_close(struct op_session *session);

/* Sets who may read the session besides its owner. */
struct op_error *op_session_share(struct op_session *session, struct op_readers readers);
/* Lets the user who ran sudo or doas read the session, if there is such a user. */
struct op_error *op_session_share_with_invoker(struct op_session *session);
/* Gives the session's readers access to a file or socket at the top level, if it exists. */
struct op_error *op_session_share_file(const struct op_session *session, const char *name);

/*
 * Makes this process the only writer, until it closes the session or dies. The error's errnum is
 * EBUSY if another process holds the lock.
 */
struct op_error *op_session_lock(struct op_session *session);
/*
 * Returns the PID that holds the lock, 0 if none does, or -1 if the holder is in another PID
 * namespace. The holder must not call this, because closing the file would release its lock.
 */
int op_session_lock_holder(const struct op_session *session);
/* Whether the lock that this process holds was removed, as it is with the whole directory. */
bool op_session_is_orphaned(const struct op_session *session);
/*
 * Makes samples/ and images/ again if they were removed or moved away, unless the session is
 * orphaned. Their descriptors keep their numbers, so any thread may call this, and may keep using
 * them.
 */
struct op_error *op_session_repair(const struct op_session *session);
/* For a reader: opens samples/ and images/ again, as the writer may just have repaired them. */
void op_session_reopen(struct op_session *session);
/* Whether a recorder has written to the directory at this path. */
bool op_looks_like_session(const char *path);
/* Whether this is the session directory inside an archive that oparchive made. */
bool op_session_is_archive(const struct op_session *session);
/* Whether this is the top of an archive, given in place of the session directory inside it. */
bool op_session_is_archive_top(const struct op_session *session);

/* The functions that change sets need the lock, and no writer may have a segment open. */

/* Creates the set if it is missing, and opens it. The caller closes `*dir`. */
struct op_error *op_session_make_set(const struct op_session *session, const char *set, int *dir);
struct op_error *op_session_remove_set(const struct op_session *session, const char *set);
/*
 * Renames the current set to `name`. `*saved` is false if the set was empty. If this or one of the
 * next functions fails, the sets are as they were.
 */
struct op_error *op_session_save(const struct op_session *session, const char *name, bool *saved);

/*
 * Before a recording, op_session_displace makes the current set the previous one and hides the
 * older previous set. It sets `*has_moved`, unless the current set was empty. After the recording,
 * op_session_settle removes the hidden set. If nothing was stored, as on a full disk, it moves both
 * old sets back instead. op_session_restore always does the latter, and removes the new set.
 */
struct op_error *op_session_displace(const struct op_session *session, bool *has_moved);
struct op_error *op_session_settle(const struct op_session *session, bool has_moved);
struct op_error *op_session_restore(const struct op_session *session, bool has_moved);
/* Makes `set` the current one, and keeps the current one as the previous. */
struct op_error *op_session_promote(const struct op_session *session, const char *set);

/* Fails if `name` is not valid for a saved set, or is taken. */
struct op_error *op_session_check_new_name(const struct op_session *session, const char *name);
/* Adds the name of each set that is not empty to `names`. */
void op_session_list_sets(const struct op_session *session, struct op_list *names);
