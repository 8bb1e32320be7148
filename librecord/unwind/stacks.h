/*
 * Builds the call stack of a sample, as one list of frames (librecord/capture/object.h). The
 * kernel's frames come from the sample's call chain. The user's frames follow: they are unwound
 * from the sample's copy of the stack if it has one, and otherwise come from the chain too. Not
 * thread-safe.
 */
#pragma once

#include "librecord/process/processes.h"

struct op_stacks;

struct op_callers {
	const struct op_frame *frames; /* The innermost caller comes first. */
	size_t count;
	enum op_cut cut; /* It says why the outermost frames are missing, or is OP_WHOLE. */
};

/* `header` gives the architecture and the limit on depth. The other arguments are borrowed. */
struct op_stacks *op_stacks_new(struct op_processes *processes, const struct op_header *header,
				const struct op_notes *notes);
void op_stacks_free(struct op_stacks *stacks); /* Accepts NULL. */
/*
 * Returns the callers of a sample of `process`, without the frame of the sampled address itself.
 * The frames are borrowed until the next call.
 */
struct op_callers op_stacks_callers(struct op_stacks *stacks, struct op_process *process,
				    const struct op_record *record);
