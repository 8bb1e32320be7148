/*
 * Internal to libdb: a draft is a file in images/ that is being written under a temporary name, so
 * that no reader or crash finds half of it.
 */
#pragma once

#include "libdb/images/kept.h"

#define OP_FILE_OVERHEAD 4096 /* It allows for the unused part of a file's last disk block. */

/* A zeroed draft is closed. */
struct op_draft {
	const struct op_session *session;
	char name[32];
	int fd;
};

#define OP_AUTO_DRAFT OP_AUTO(op_draft_close)

/* Creates an empty file that only its owner can read, and pins it. */
struct op_error *op_draft_open(struct op_draft *draft, const struct op_session *session);
/* Syncs the file, and renames it to `name` plus `suffix`. The draft must still be closed. */
struct op_error *op_draft_publish(struct op_draft *draft, const char *name, const char *suffix);
/* Removes the file, unless it was published. */
void op_draft_close(struct op_draft *draft);

/* Lets in those who could read the original. If that fails, only the file's owner can read it. */
void op_set_readers(int fd, const struct op_origin *origin);
/*
 * Adds the readers of another original with the same contents to a file in images/, if it exists.
 */
void op_widen_readers(const struct op_session *session, const char *file,
		      const struct op_origin *origin);
/* Does the same if the file is there and intact, and returns whether it is. */
bool op_reuse_kept(const struct op_session *session, const char *file,
		   const struct op_origin *origin);
/* Fails with ENOSPC if `size` more bytes would leave the disk too full for samples. */
struct op_error *op_check_disk(const struct op_session *session, uint64_t size);
/* Fails with ESTALE if the file's size or modification time is no longer that in `seen`. */
struct op_error *op_check_unchanged(int fd, const struct stat *seen);
/*
 * Also fails with ESTALE if the contents are not those of the kept name, as after `cp -p` of
 * another build. Call it after reading the original, and before publishing what was made from it.
 */
struct op_error *op_check_original(const struct op_original *original, const char *name);
