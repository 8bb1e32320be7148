/* Files and directories. A `dir` argument is a descriptor or AT_FDCWD, as for openat(). */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Opens a regular file for reading, or returns -1 and sets errno. It refuses FIFOs and devices. */
int op_open_regular(int dir, const char *path, int extra_flags);
/*
 * Opens the regular file behind `fd`, which may be an O_PATH descriptor, for reading; or gives -1.
 */
int op_reopen(int fd);
/* Opens a directory, or returns -1. The path's last component must not be a symbolic link. */
int op_open_dir(int dir, const char *path);

/*
 * These two replace the contents of `out` with a file's. Past `limit` bytes they fail with EFBIG.
 */
struct op_error *op_read_fd(int fd, uint64_t limit, struct op_buffer *out);
struct op_error *op_read_file(int dir, const char *path, uint64_t limit, struct op_buffer *out);
/*
 * Returns a small text file, as in /proc or /sys, without the white space around it, or NULL if the
 * file cannot be read. The caller frees the text.
 */
char *op_read_text(const char *path_format, ...) OP_PRINTF(1);
/* These two transfer all `size` bytes, or return false with errno set. */
bool op_read_at(int fd, void *bytes, size_t size, uint64_t offset);
bool op_write_all(int fd, const void *bytes, size_t size);

/* Replaces a file atomically, by renaming a synced temporary file. The umask does not apply. */
struct op_error *op_replace_file(const char *path, struct op_cursor bytes, mode_t mode);
/* Returns the descriptor of a memfd that holds a copy of the bytes, or -1. The caller closes it. */
int op_memory_file(const void *bytes, size_t size);

/* Adds the names in a directory, without "." and "..", and sorts the list. */
struct op_error *op_list_dir(int dir, const char *path, struct op_list *names);
/* Works as mkdir -p does. The last directory gets `last_mode`, and its parents get 0755. */
struct op_error *op_make_dirs(const char *path, mode_t last_mode);
/*
 * Creates the parent directories of the file `top`/`path`, and returns a descriptor of the
 * innermost, or -1. It follows no symbolic link and turns ".." into "__", so the result is always
 * inside `top`. `*name` gets the file's own name, which the caller frees.
 */
int op_make_parent_beneath(const char *top, const char *path, char **name);
/* Tells whether a file is large and nearly all holes, so that a copy would take far more space. */
bool op_is_sparse(const struct stat *info);
/* Copies a file of `size` bytes, by reflink where the file system can. A failure sets errno. */
bool op_copy_bytes(int to, int from, uint64_t size);
/* Removes a file or a tree, and follows no symbolic link. A missing `path` is no error. */
struct op_error *op_remove_tree(int dir, const char *path);
/* Tells whether `path`, whose last part is not followed as a link, is the open file `fd`. */
bool op_is_at(int dir, const char *path, int fd);
/* Renames within a directory, and syncs that. A failure sets errno, and leaves the old name. */
bool op_rename_durably(int dir, const char *from, const char *to);
/* The name that a tree has while it is being removed. */
#define OP_TRASH ".removing"
/* Renames a tree to OP_TRASH before removing it, so that no reader or crash finds half of it. */
struct op_error *op_remove_at_once(int dir, const char *path);
/*
 * Returns the bytes that a file or tree takes on disk, or 0 if it is missing. A file counts as its
 * whole blocks or its length, whichever is more, and once however many hard links it has.
 */
uint64_t op_disk_use(int dir, const char *path);
/* Does the same for a directory and the files directly in it. */
uint64_t op_disk_use_without_folders(int dir);
/* Returns the kernel's random ID for this boot, or "". The caller frees it. */
char *op_boot_id(void);
/* Returns an absolute path, with links resolved as far as the path exists. The caller frees it. */
char *op_absolute_path(const char *path);
/* Returns the path of a program that is installed beside the running one. The caller frees it. */
char *op_sibling_program(const char *name);
/* Raises the limits on open files and locked memory, as far as this process may. */
void op_raise_limits(void);
