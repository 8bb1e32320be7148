/* Works out which of a session's readers could read a file, so that its copy shows no more. */
#pragma once

#include "libdb/images/kept.h"

struct op_audience {
	struct op_readers readers;
	OP_VEC(gid_t) groups; /* of `readers.uid`; the owner frees them */
};

void op_audience_init(struct op_audience *audience, struct op_readers readers);
/* `path` leads from the directory `root` to the open file. Folders that are gone do not count. */
struct op_origin op_origin_of(const struct op_audience *audience, int root, const char *path,
			      int fd);
