/*
 * The copies in images/. A copy is named for its contents, so it is made once, and no file can
 * pass itself off as another. It is never executable, and never more readable than its original.
 */
#pragma once

#include "libdb/format/block.h"
#include "libdb/session.h"
#include "libelfid/elfid.h"

#define OP_KEPT_NAME_SIZE 96
#define OP_MOST_KEPT_BYTES (2 * OP_GIB)

/* Who could read an original. */
struct op_origin {
	uint32_t owner_uid;
	bool public;		   /* anybody */
	struct op_readers readers; /* otherwise */
};

struct op_kept {
	char name[OP_KEPT_NAME_SIZE]; /* "" if there is no copy */
	uint8_t identity[OP_HASH_SIZE];
	struct op_build_id build_id;
};

/* Each call that sets `kept->name` also pins that name with the session's keeper. */

/*
 * Identifies an ELF file and copies it, unless it has changed since `seen`: then the error's
 * errnum is ESTALE. If only the copy fails, the identity is still set.
 */
struct op_error *op_keep_elf(const struct op_session *session, int fd, const struct stat *seen,
			     const struct op_origin *origin, struct op_kept *kept);
/* A symbol list: lines of "OFFSET SIZE NAME", in hex and in order. */
struct op_error *op_keep_symbols(const struct op_session *session, const void *text, size_t size,
				 struct op_kept *kept);
/* One build of the kernel always has the same list. True if that of `kept->build_id` is there. */
bool op_keep_known_symbols(const struct op_session *session, struct op_kept *kept);
/* Adds a piece to a JIT's log, which is made if it is missing. It is not synced. */
struct op_error *op_keep_piece(const struct op_session *session, const char *name,
			       const struct op_origin *origin, struct op_codec *codec,
			       const struct op_buffer *piece);

/* Shows that a piece is missing, so that the log is not trusted past its end. Add no more to it. */
void op_keep_log_end(const struct op_session *session, const char *name);

/* These check what they read. The error's errnum is EBADMSG if it is damaged. */
struct op_error *op_kept_open_elf(int images_dir, const char *name, int *fd);
struct op_error *op_kept_read_symbols(int images_dir, const char *name, struct op_buffer *text);
/* Gives the pieces that come before any damage, also when it fails. */
struct op_error *op_kept_read_log(int images_dir, const char *name, struct op_buffer *pieces,
				  bool *is_whole);
struct op_error *op_kept_check(int images_dir, const char *name); /* Of any kind. */

/* Internal: the first line of a symbol list, which holds the checksum of the rest. */
#define OP_SYMBOLS_HEADING_SIZE 20
void op_symbols_heading(char heading[OP_SYMBOLS_HEADING_SIZE + 1], const void *text, size_t size);

/* Whether `name` is a copy of an ELF file with this identity, and whose it was. */
bool op_kept_has_identity(const char *name, const uint8_t identity[OP_HASH_SIZE],
			  uint32_t *owner_uid);
