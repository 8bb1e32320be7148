/*
 * Writes the two kinds of kept file (kept.h) that list names: symbol lists, and logs of JIT maps.
 */
#pragma once

#include "libdb/images/kept.h"

/*
 * Each call that sets `kept->name` also pins that name with the session's keeper (keeper.h). The
 * caller must unpin it.
 */

/*
 * Stores a symbol list: sorted lines of "OFFSET SIZE NAME", with the numbers in hex. The file is
 * named for `kept->build_id` if the caller has set it, and otherwise for its contents.
 */
struct op_error *op_keep_symbols(const struct op_session *session, const void *text, size_t size,
				 struct op_kept *kept);
/*
 * Reuses the stored list for `kept->build_id`, since one build of the kernel always has the same
 * symbols. Returns false if there is no intact list.
 */
bool op_keep_known_symbols(const struct op_session *session, struct op_kept *kept);
/* Appends a piece (see frame.h) to a JIT's log, and creates the log if needed. It does not sync. */
struct op_error *op_keep_piece(const struct op_session *session, const char *name,
			       const struct op_origin *origin, struct op_codec *codec,
			       const struct op_buffer *piece);

/*
 * Marks a JIT's log as incomplete, so that it is not trusted for times past its end. Nothing may be
 * appended afterwards.
 */
void op_keep_log_end(const struct op_session *session, const char *name);

/* Makes a kept file again from a descriptor that was open when the file was deleted. */
struct op_error *op_restore_kept(const struct op_session *session, const char *name, int deleted);
