/*
 * An unfinished stack has come to code whose rule is pending (rules.h). It holds copies of the
 * sample and of its process's mappings, so it can be finished even after the process has ended.
 */
#pragma once

#include "librecord/process/processes.h"

struct op_unfinished {
	/* Its call chain, registers, stack and attachment point into `bytes`. */
	struct op_record record;
	struct op_space space;	 /* The mappings at the time of the sample. */
	uint64_t born_ns;	 /* It tells the process from a later one with the same PID. */
	struct op_frame awaited; /* Its rule is pending. `space` keeps its object alive. */
	size_t size;		 /* The bytes that all of this takes. */
	_Alignas(uint64_t) uint8_t bytes[];
};

/* Returns NULL if it would take more than `room` bytes. */
struct op_unfinished *op_unfinished_new(struct op_process *process, const struct op_record *record,
					struct op_frame awaited, size_t room);
void op_unfinished_free(struct op_unfinished *unfinished);
/* Places one of its frames. `process` may have changed since the sample, and is NULL if it has
 * ended. */
struct op_frame op_unfinished_place(const struct op_unfinished *unfinished,
				    struct op_processes *processes, struct op_process *process,
				    uint64_t address);
