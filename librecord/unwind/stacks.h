/* A sample's callers: the kernel's chain and then the user's, as one. */
#pragma once

#include "librecord/process/processes.h"

struct op_stacks;

struct op_callers {
	const struct op_frame *frames; /* innermost first; borrowed until the next sample */
	size_t count;
	enum op_cut cut; /* Why the outermost frames are missing, if they are. */
};

struct op_stacks *op_stacks_new(struct op_processes *processes, const struct op_header *header,
				const struct op_notes *notes);
void op_stacks_free(struct op_stacks *stacks); /* Accepts NULL. */
struct op_callers op_stacks_callers(struct op_stacks *stacks, struct op_process *process,
				    const struct op_record *record);
