/* Has the unprivileged helper opscope-index build the names index (names.h) of an ELF file. */
#pragma once

#include "libutil/buffer.h"
#include "libutil/error.h"

#include <errno.h>

/* The errnum of a failure that the file caused, and not the machine or the installation. */
#define OP_UNINDEXABLE EILSEQ

/*
 * Replaces `index` with the bytes of the index file for `fd`, and waits for the helper. A helper
 * that someone stops or kills is started again.
 */
struct op_error *op_build_index(int fd, struct op_buffer *index);
