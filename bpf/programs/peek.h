/* Gives the steps of a walk (step.h) their way of reading the live stack. */
#pragma once

#include "bpf/programs/step.h"
#include "bpf/programs/workspace.h"

STEP_INLINE bool peek(struct op_walk *walk, uint64_t address, uint64_t *value)
{
	struct workspace *space = (void *)walk;
	__u64 wanted = address & ~(__u64)(CHUNK - 8); /* It is aligned only if the address is. */

	if (wanted != space->chunk_address) {
		space->chunk_address = UINT64_MAX;
		if (bpf_probe_read_user(space->chunk, CHUNK, (void *)wanted))
			return false;
		space->chunk_address = wanted;
	}
	*value = space->chunk[masked(address / 8, CHUNK / 8)];
	return true;
}
