/*
 * Opens the files that a recorded binary names, such as its sources and debug files. The binary's
 * owner chose those paths, and the person reporting may be able to read far more. So such a file is
 * opened only if the owner could read it too, or if it lies in a folder that the person reporting
 * has named. Whoever made a symbolic link on the way must also be able to read the file.
 *
 * The kernel decides when root reports. For other users, modes and access control lists do.
 */
#pragma once

#include "libutil/text.h"

#define OP_MOST_OWNERS 2

struct op_owner_access {
	/* The owners of the binary and of its debug file. Root and the person reporting pass. */
	uint32_t owners[OP_MOST_OWNERS];
	const struct op_list *named_folders; /* It may be NULL. */
	const char *archive;		     /* One more named folder, or NULL. */
	bool takes_own_files; /* A file of the binary's owner passes in any folder. */
};

/* What became of a path. The caller frees `resolved`. */
struct op_owner_verdict {
	char *resolved;	 /* The path without links and "..", if the file was opened; or NULL. */
	bool is_refused; /* The file exists, but the user `refused_to` could not read it. */
	uint32_t refused_to;
};

/*
 * Opens the regular file `root`/`path` for reading, or returns -1. Nothing in /proc is opened. The
 * folders above `root`, which is "" for none, are the choice of the person reporting, and are not
 * checked.
 */
int op_open_for_owner(const struct op_owner_access *access, const char *root, const char *path,
		      struct op_owner_verdict *verdict);
/* Returns "user NAME", or "user NUMBER" if there is no such account. The caller frees it. */
char *op_describe_user(uint32_t uid);
