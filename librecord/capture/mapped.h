/*
 * Opens the file behind a mapping. By the time a mapping's record is read, the process may have
 * exited and the file may have been deleted or replaced. So several routes to the file are tried,
 * and a file is accepted only if its inode and timestamps show that it is what was mapped.
 */
#pragma once

#include "libpmu/sampling/record.h"

/* The thread that made a mapping, and the time at which it did. */
struct op_mapper {
	uint32_t pid, tid;
	uint32_t parent_pid; /* The parent's root directory is tried as a fallback. It may be 0. */
	uint64_t wall_ns;    /* It is 0 if the mapping has just been read from /proc. */
	/* The latest wall-clock time from which the clock was set back, or 0 if it never was. */
	uint64_t set_back_from_ns;
};

/*
 * Returns an O_PATH descriptor for the file, or -1. With `growing`, the file is accepted even if it
 * has been written to since it was mapped. `own_root` is the recorder's root directory. `*root` is
 * set to the directory from which `path` leads to the file, or to -1 if that is `own_root`. The
 * caller closes the result and `*root`.
 */
int op_open_mapped(int own_root, const struct op_mapper *by, const struct op_mmap *map,
		   const char *path, bool growing, int *root);
