/* Chooses the session directory that a report reads when the user names none. */
#include "libpp/load/load.h"

#include <errno.h>
#include <unistd.h>

/*
 * Returns whether the directory has samples for `spec`, or is being recorded into. An unreadable
 * directory counts too, so that a report fails and does not quietly show another session.
 */
static bool has_samples(const char *session_dir, const struct op_spec *spec)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_LIST struct op_list sets = { 0 };
	struct op_error *err = op_session_open(&session, session_dir);
	bool is_unreadable = err && err->errnum != ENOENT;

	op_error_free(err);
	op_session_list_sets(&session, &sets);
	return is_unreadable || op_list_has(&sets, OP_CURRENT) ||
	       op_session_lock_holder(&session) ||
	       (sets.len &&
		(spec->terms[OP_TAG_SESSION].text || spec->terms[OP_TAG_SESSION_EXCLUDE].text));
}

const char *op_default_session_dir(const struct op_spec *spec)
{
	if (!access(OP_LOCAL_SESSION_DIR, F_OK))
		return OP_LOCAL_SESSION_DIR;
	return access(OP_HISTORY_SESSION_DIR, F_OK) || has_samples(OP_DAEMON_SESSION_DIR, spec)
		       ? OP_DAEMON_SESSION_DIR
		       : OP_HISTORY_SESSION_DIR;
}
