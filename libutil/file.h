/* Files and directories. A `dir` argument is a descriptor or AT_FDCWD, as for openat(). */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Opens for reading, or returns -1 and sets errno. Never opens a FIFO or a device. */
int op_open_regular(int dir, const char *path, int extra_flags);
/* Opens the file behind `fd`, which may be an O_PATH descriptor, anew for reading. */
int op_reopen(int fd);
int op_open_dir(int dir, const char *path); /* Refuses a link as the last part. */

/* Replace `out` with a whole regular file. Fail with EFBIG past `limit` bytes. */
struct op_error *op_read_fd(int fd, uint64_t limit, struct op_buffer *out);
struct op_error *op_read_file(int dir, const char *path, uint64_t limit, struct op_buffer *out);
/* A small text file, as in /proc and /sys, trimmed. The caller frees it. NULL if unreadable. */
char *op_read_text(const char *path_format, ...) OP_PRINTF(1);
/* These two set errno when they return false. */
bool op_read_at(int fd, void *bytes, size_t size, uint64_t offset);
bool op_write_all(int fd, const void *bytes, size_t size);

/* At once, or not at all. The umask does not apply. */
struct op_error *op_replace_file(const char *path, struct op_cursor bytes, mode_t mode);
/* A descriptor for a file in memory that holds a copy of the bytes, or -1. */
int op_memory_file(const void *bytes, size_t size);

/* Adds the names in a directory, without "." and "..", and sorts the list. */
struct op_error *op_list_dir(int dir, const char *path, struct op_list *names);
struct op_error *op_make_dirs(const char *path, mode_t last_mode);
/*
 * Makes and opens the directory that `path` is in when it is taken as under `top`, or returns -1.
 * It follows no link, and ".." becomes "__", so that is always inside. The caller frees `*name`.
 */
int op_make_parent_beneath(const char *top, const char *path, char **name);
/* Whether a large file is nearly all holes: it cost its owner nothing, but a copy would. */
bool op_is_hollow(const struct stat *info);
/* By reflink where the file system can. Sets errno if it fails. */
bool op_copy_bytes(int to, int from, uint64_t size);
/* Follows no link. A missing `path` is no error. */
struct op_error *op_remove_tree(int dir, const char *path);
/* The same by way of another name, so that neither a reader nor a crash finds half of a tree. */
#define OP_TRASH ".removing"
struct op_error *op_remove_at_once(int dir, const char *path);
/* The room that a file or tree takes, in whole blocks as du counts it. 0 if it is missing. */
uint64_t op_disk_use(int dir, const char *path);
/* Of a directory itself and the files at its top. */
uint64_t op_disk_use_without_folders(int dir);
/* What tells this boot from others, or "". The caller frees it. */
char *op_boot_id(void);
/* With links resolved if the path exists. The caller frees it. */
char *op_absolute_path(const char *path);
/* The path of a program that is installed beside this one. The caller frees it. */
char *op_sibling_program(const char *name);
/* On open files and locked memory, as far as this process may. */
void op_raise_limits(void);
