/*
 * Keeps ELF files in images/ (kept.h). A one-off recording copies each binary at once, and indexes
 * it only when there is no room for the copy. With `earns_copies` in the session's limits, each is
 * indexed at once, and only packed (pack.h) when it has been sampled enough.
 */
#pragma once

#include "libdb/images/kept.h"

/* Fills `kept`, and on success pins its name with the session's keeper. The caller unpins it. */
struct op_error *op_identify_binary(const struct op_session *session,
				    const struct op_original *original, struct op_kept *kept);
/*
 * Makes sure that the binary with this kept name has an intact copy or index, and sets `*is_copied`
 * if it has a plain copy. With `postpones_copy`, a copy is made only if no index can be.
 */
struct op_error *op_keep_binary(const struct op_session *session,
				const struct op_original *original, const char *name,
				bool postpones_copy, bool *is_copied);
/*
 * Makes the index from a copy of either kind, if it is missing or damaged. This asks the keeper for
 * no room. With `may_remove`, the copy gives way if the disk is too full to hold both. The errnum
 * is ENODATA if the index could not be written even then, so that the names are lost.
 */
struct op_error *op_index_copy(const struct op_session *session, const char *file, bool may_remove);

/*
 * A snapshot is a short-lived copy of a file that may be overwritten before it is sampled. It is
 * neither identified nor synced, so it costs far less than an index. Its name starts with a dot.
 */
struct op_error *op_take_snapshot(const struct op_session *session,
				  const struct op_original *original, const char *name);
void op_remove_snapshot(const struct op_session *session, const char *name);
