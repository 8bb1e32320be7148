/*
 * The copies in images/. A copy is named for its contents, so it is made once, and no file can
 * pass itself off as another. It is never executable, and never more readable than its original.
 */
#pragma once

#include "libdb/access.h"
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

/*
 * Identifies an ELF file and copies it, unless it has changed since `seen`: then the error's
 * errnum is ESTALE. If only the copy fails, the identity is still set.
 */
struct op_error *op_keep_elf(int images_dir, int fd, const struct stat *seen,
			     const struct op_origin *origin, struct op_kept *kept);
/* A symbol list: lines of "OFFSET SIZE NAME", in hex and in order. */
struct op_error *op_keep_symbols(int images_dir, const void *text, size_t size,
				 struct op_kept *kept);
/* One build of the kernel always has the same list. True if that of `kept->build_id` is there. */
bool op_keep_known_symbols(int images_dir, struct op_kept *kept);
/* Adds to the log `name`, which is made if it is missing. */
struct op_error *op_keep_appending(int images_dir, const char *name, const struct op_origin *origin,
				   const void *bytes, size_t size);

/* Whether `name` is a copy of an ELF file with this identity, and whose it was. */
bool op_kept_has_identity(const char *name, const uint8_t identity[OP_HASH_SIZE],
			  uint32_t *owner_uid);
