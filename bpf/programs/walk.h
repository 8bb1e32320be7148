/*
 * A walk unwinds a user stack, one frame at a time, from the innermost frame outward. It makes no
 * guess: where it cannot be sure of the next frame, it stops and says why.
 */
#pragma once

#include "bpf/programs/rule.h"
#include "libdb/format/cut.h"

/* The BPF unwinder reads the stack itself, also when it runs in user space (hosted.h). */
#if !defined __bpf__ && !defined OP_HOSTED
#define OP_WALKS_A_COPY
#include "libutil/cursor.h"
#endif

/* Arrays have this size, so that masking an index proves to the kernel that it is in bounds. */
#define OP_WALK_SLOTS 64

/* The state of a walk, at its current frame. */
struct op_walk {
	uint64_t pc;
	uint64_t known;		/* It has a bit for each valid entry of `registers`. */
	uint64_t stack_address; /* The stack pointer at which the walk began. */
	/* The thread was interrupted at `pc`. Otherwise `pc` is a return address. */
	bool pc_is_exact;
	/* The stack pointer is only a lower bound, as it is after an arm64 frame pointer. */
	bool sp_is_lower_bound;
	/*
	 * The caller sets this to restore every register at every step. Otherwise the walk uses the
	 * short form of a rule where it can, and loses the registers that few rules need.
	 */
	bool is_thorough;
	bool has_skipped; /* The walk has used a short form. */
	/*
	 * The walk then met a rule that may need a lost register, and stopped. The caller must
	 * begin again with `is_thorough`.
	 */
	bool must_repeat;
	/* The reason to give if a word above the stack pointer cannot be read. */
	enum op_cut beyond_copy;
	enum op_cut cut; /* Why the walk stopped; OP_WHOLE if it reached the outermost frame. */
#ifdef OP_WALKS_A_COPY
	const struct op_arch *arch;
	struct op_cursor stack; /* The copy of the stack, from `stack_address` up. */
#endif
	uint64_t registers[OP_WALK_SLOTS]; /* They go by DWARF number, and then comes the CFA. */
	/* The rest is working space for one step. */
	uint64_t values[OP_WALK_SLOTS], depth, found, kept;
};

/*
 * Returns the address that stands for the current frame. A return address may lie past the end of
 * its function, so the byte before it is used.
 */
static inline uint64_t op_walk_address(const struct op_walk *walk)
{
	return walk->pc - !walk->pc_is_exact;
}
