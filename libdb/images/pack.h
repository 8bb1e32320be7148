/*
 * Packing makes the cached copy of a binary that has an index already. The copy is a reflink where
 * the file system has those, and is otherwise compressed. It is made in steps, so that a large
 * binary costs little CPU time at once, and no descriptor of the original is held between them.
 */
#pragma once

#include "libdb/images/binary.h"
#include "libdb/images/draft.h"

/* A copy that is being made. A zeroed one is idle. */
struct op_packing {
	char name[OP_KEPT_NAME_SIZE]; /* The binary's kept name, or "". */
	struct op_draft draft;
	uint64_t done_bytes; /* How much of the original is in the draft. */
};

/*
 * Starts or continues the copy for `name`. It compresses at most `*credit_bytes`, and subtracts
 * what it does. `packing` is idle again once the copy is complete. After ENOSPC the keeper may make
 * room, and the step can be tried again. After any other error, the caller must end the packing.
 */
struct op_error *op_pack_step(struct op_packing *packing, const struct op_session *session,
			      const struct op_original *original, const char *name,
			      uint64_t *credit_bytes);
/* Gives up an unfinished copy, and leaves `packing` idle. */
void op_pack_end(struct op_packing *packing);
