/*
 * A walk unwinds a sample's copy of the user stack, one frame at a time, from the innermost frame
 * outward. The caller supplies the rule (rule.h) for each step. A walk reads no file and makes no
 * guess: where it cannot be sure of the next frame, it stops and says why.
 */
#pragma once

#include "libdb/format/model.h"
#include "librecord/unwind/rule.h"

/* The state of a walk, at its current frame. */
struct op_walk {
	const struct op_arch *arch;
	uint64_t pc;
	/* The thread was interrupted at `pc`. Otherwise `pc` is a return address. */
	bool pc_is_exact;
	/*
	 * The stack pointer is only a lower bound, as it is after following an arm64 frame pointer.
	 */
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
	/* They go by DWARF number. The last is the CFA. */
	uint64_t registers[OP_REGISTER_COUNT + 1];
	uint64_t known;		/* It has a bit for each valid entry of `registers`. */
	struct op_cursor stack; /* The copy of the stack. */
	uint64_t stack_address; /* The run-time address of the copy's first byte. */
	/* The reason to give if the walk needs bytes beyond the copy. The caller may change it. */
	enum op_cut beyond_copy;
	enum op_cut cut; /* Why the walk stopped; OP_WHOLE if it reached the outermost frame. */
};

/*
 * Starts a walk at a sample's registers. `regs` has a word for each bit of `mask`, in perf's
 * numbering, and `stack` is borrowed. Returns false if the program counter or the stack pointer is
 * missing.
 */
bool op_walk_begin(struct op_walk *walk, const struct op_arch *arch, uint64_t mask,
		   struct op_cursor regs, struct op_cursor stack);
/*
 * Moves to the caller, by the rule for `op_walk_address`. Returns false and sets `cut` if the walk
 * has ended.
 */
bool op_walk_step(struct op_walk *walk, struct op_rule *rule);

/*
 * Returns the address that stands for the current frame. A return address may lie past the end of
 * its function, so the byte before it is used.
 */
static inline uint64_t op_walk_address(const struct op_walk *walk)
{
	return walk->pc - !walk->pc_is_exact;
}
