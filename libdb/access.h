/* Grants read access to a file. Besides its owner, at most one user and one group may read it. */
#pragma once

#include "libutil/error.h"

#include <sys/stat.h>

#define OP_NOBODY UINT32_MAX /* No user, or no group. */

struct op_readers {
	uint32_t uid, gid; /* Either may be OP_NOBODY. */
};

/*
 * Sets a POSIX access control list (ACL) that gives the owner `owner_bits`, the readers
 * `reader_bits` and others nothing. The bits are rwx, from 0 to 7. `fd` may be an O_PATH
 * descriptor. Returns false and sets errno on failure.
 */
bool op_grant_by_list(int fd, struct op_readers readers, unsigned owner_bits, unsigned reader_bits);
/* Like op_grant_by_list, but on a file system without ACLs it makes the readers the owners. */
bool op_grant(int fd, struct op_readers readers, unsigned owner_bits, unsigned reader_bits);
/* Lets in those who may read the file `model`. If that fails, a private file stays private. */
void op_grant_alike(int fd, int model);
/* Returns the user who ran sudo or doas, if this process runs as root; otherwise OP_NOBODY. */
uint32_t op_invoking_user(void);
