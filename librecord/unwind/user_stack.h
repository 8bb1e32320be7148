/*
 * What a sample tells of its user stack, in one form for both unwinders: the frames that the kernel
 * has walked, if any, and then a copy from which to walk on, if there is one.
 */
#pragma once

#include "bpf/programs/walked.h"
#include "libpmu/sampling/record.h"
#include "librecord/unwind/unwind.h"

/* Its cursors and pointers borrow from the sample. */
struct op_user_stack {
	struct op_cursor walked; /* Each frame's address. A walk starts at the last of them. */
	enum op_cut cut;	 /* Without a copy, why the stack ends there. */
	struct op_cursor script; /* Its script frames (bpf/programs/script.h), or nothing. */
	uint64_t process_key;	 /* These two are as in struct op_walked, or 0. */
	uint32_t depth;
	bool has_copy, is_32_bit;
	bool was_read; /* Some of the stack could be read, so the registers are not a former
			  program's. */
	const struct op_miss *miss; /* It is NULL unless the BPF unwinder made the copy. */
	/* The return addresses that the frame pointer leads to, from where a walk starts. */
	struct op_cursor chain;
	uint64_t interrupted_pc; /* Where the call chain says that the thread was, or 0. */
};

struct op_user_stack op_user_stack_of(const struct op_record *record);
/*
 * Starts a walk of the copy. `cut_short` is the reason to give if the recorder has shortened that.
 * Returns false if the registers are missing.
 */
bool op_user_stack_begin(const struct op_user_stack *stack, const struct op_record *record,
			 const struct op_arch *arch, enum op_cut cut_short, struct op_walk *walk);
