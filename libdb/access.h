/* Who may read something besides its owner: at most one more user and one group. */
#pragma once

#include "libutil/error.h"

#include <sys/stat.h>

#define OP_NOBODY UINT32_MAX

struct op_readers {
	uint32_t uid, gid; /* or OP_NOBODY */
};

/*
 * Gives the owner `owner_bits`, the readers `reader_bits` (each 0 to 7) and others nothing, by an
 * access control list. `fd` may be an O_PATH descriptor. Sets errno if it fails.
 */
bool op_grant_by_list(int fd, struct op_readers readers, unsigned owner_bits, unsigned reader_bits);
/* The same, but where the file system has no such lists, by making the readers the owners. */
bool op_grant(int fd, struct op_readers readers, unsigned owner_bits, unsigned reader_bits);
/* The user behind sudo or doas, if this process runs as root; otherwise OP_NOBODY. */
uint32_t op_invoking_user(void);
