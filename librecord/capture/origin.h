/*
 * Works out which of a session's readers could read an original file. The answer, a struct
 * op_origin, sets the permissions of the file's copy, so that a session gives nobody a file that
 * they could not already read.
 */
#pragma once

#include "libdb/images/kept.h"

/* The user and the group that may read the session. */
struct op_audience {
	struct op_readers readers;
	/* The groups to which `readers.uid` belongs. The structure's owner frees the array. */
	OP_VEC(gid_t) groups;
};

void op_audience_init(struct op_audience *audience, struct op_readers readers);
/*
 * Checks the permissions of the open file `fd`, and of each directory on `path`, which leads to the
 * file from the directory `root`. Directories that no longer exist are ignored.
 */
struct op_origin op_origin_of(const struct op_audience *audience, int root, const char *path,
			      int fd);
