/* Opens the file behind a mapping, and makes sure that it is the one that was mapped. */
#pragma once

#include "libpmu/sampling/record.h"

/* Who mapped it, and when. */
struct op_mapper {
	uint32_t pid, tid, parent_pid;
	uint64_t wall_ns;      /* 0 if the mapping was read from /proc just now */
	uint64_t left_wall_ns; /* the latest time that the clock was set back from, or 0 */
};

/*
 * Returns an O_PATH descriptor, or -1. A `growing` file may have been written to since. Sets
 * `*root` to the directory from which `path` leads to the file, or to -1 for `own_root`.
 */
int op_open_mapped(int own_root, const struct op_mapper *by, const struct op_mmap *map,
		   const char *path, bool growing, int *root);
