/*
 * The kept files in images/, from which samples are symbolized later. An image's entry gives its
 * "kept name". For kernel code that is the name of a symbol list, and for a JIT of a log of its
 * map. For an ELF file it is the name of a plain copy, and with a suffix, of a compressed copy or
 * a names index (names.h). Any of those three may be absent. Copies are only a cache, for
 * annotation and source lines, once there is an index.
 *
 * An ELF file's kept name comes from its contents and its owner, so the file is kept only once, and
 * no file can pass itself off as another. A kept file is never executable, and never more readable
 * than its original.
 */
#pragma once

#include "libdb/images/names.h"
#include "libdb/session.h"
#include "libelfid/elfid.h"

#define OP_KEPT_NAME_SIZE 96
#define OP_HASH_DIGITS ((size_t)2 * OP_HASH_SIZE) /* The length of a hash in hexadecimal. */
#define OP_SNAPSHOT_PREFIX ".snapshot."
#define OP_MOST_KEPT_BYTES (2 * OP_GIB)
#define OP_PACKED_SUFFIX ".zst"
/* An empty file with this suffix shows that the names were removed on purpose. */
#define OP_DROPPED_SUFFIX ".dropped"

enum op_kept_kind {
	OP_KEPT_COPY,
	OP_KEPT_PACKED, /* A compressed copy. */
	OP_KEPT_INDEX,
	OP_KEPT_SYMBOLS,
	OP_KEPT_LOG,
	OP_KEPT_DROPPED,
	OP_KEPT_HIDDEN, /* Its name starts with a dot: it is temporary, or it is the ledger. */
};

static inline bool op_kept_is_copy(enum op_kept_kind kind)
{
	return kind == OP_KEPT_COPY || kind == OP_KEPT_PACKED;
}

/* These three take the name of a file in images/. */
enum op_kept_kind op_kept_kind_of(const char *file);
/* Returns the kept name that the file belongs to. The caller frees it. */
char *op_kept_name_of(const char *file);
/* Returns the user who is charged for the file: the original's owner, or root for kernel code. */
uint32_t op_kept_owner(const char *file);
/* Tells whether there is a file with this kept name and suffix. */
bool op_kept_exists(int images_dir, const char *name, const char *suffix);

/* Who owned an original file, and who could read it. */
struct op_origin {
	uint32_t owner_uid;
	bool public;		   /* Every user could read it. */
	struct op_readers readers; /* Who could read it, if it is not public. */
};

/* An open ELF file that is to be kept. Everything is borrowed. */
struct op_original {
	int fd;
	/* An earlier stat of `fd`. Each call fails with ESTALE if the file has changed since. */
	const struct stat *seen;
	const struct op_origin *origin;
	/*
	 * The caller has just got the kept name from `fd`, so an untouched file is not hashed
	 * again.
	 */
	bool is_just_identified;
};

/* What is known of an image after an attempt to keep it. */
struct op_kept {
	char name[OP_KEPT_NAME_SIZE]; /* Its kept name, or "" if it has none. */
	/* A hash of its code (see libelfid), or of a symbol list. */
	uint8_t identity[OP_HASH_SIZE];
	struct op_build_id build_id;
};

/* Leaves the empty file that shows that the names were removed on purpose. */
void op_kept_mark_dropped(int images_dir, const char *name);

/* The next seven verify checksums. The error's errnum is EBADMSG if the file is damaged. */

/* Compares an open ELF file with the hash of the contents that is part of a kept name. */
struct op_error *op_kept_check_contents(int fd, const char *name);
/* Opens a copy, or expands a compressed one into memory. The caller closes `*fd`. */
struct op_error *op_kept_open_elf(int images_dir, const char *file, int *fd);
/* Opens the image's copy of either kind, or its original if that has not changed by a byte. */
struct op_error *op_kept_open_binary(int images_dir, const struct op_image_info *image, int *fd);
/* Reads a symbol list. Its line of checksum is replaced with newlines. */
struct op_error *op_kept_read_symbols(int images_dir, const char *name, struct op_buffer *text);
/*
 * Appends to `excerpt` a symbol list that has only the first symbol and those that contain one of
 * `offsets`, which must be sorted.
 */
struct op_error *op_kept_excerpt_symbols(int images_dir, const char *name, const uint64_t *offsets,
					 size_t count, struct op_buffer *excerpt);
/*
 * Reads a JIT's log. Even on failure, `pieces` has those that come before the damage. `*is_whole`
 * is false if the log is damaged or incomplete.
 */
struct op_error *op_kept_read_log(int images_dir, const char *name, struct op_buffer *pieces,
				  bool *is_whole);
/* Verifies a kept file of any kind. */
struct op_error *op_kept_check(int images_dir, const char *name);

/* Internal to libdb: makes a symbol list's first line, which holds the checksum of the rest. */
#define OP_SYMBOLS_HEADING_SIZE 20
void op_symbols_heading(char heading[OP_SYMBOLS_HEADING_SIZE + 1], const void *text, size_t size);

/*
 * Whether `file` is of another ELF file with the same code as `image`, which may have more symbols.
 * Anyone can run a binary with false symbols, so only root's and the same owner's files count.
 */
bool op_kept_is_of_same_build(const char *file, const struct op_image_info *image);
