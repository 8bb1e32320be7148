/*
 * One step up a copy of a stack. This is arithmetic only: no file is read and nothing is guessed.
 */
#pragma once

#include "libdb/format/model.h"
#include "librecord/unwind/rule.h"

struct op_walk {
	const struct op_arch *arch;
	uint64_t pc;
	bool pc_is_exact; /* it was interrupted there; otherwise it is a return address */
	bool sp_is_vague; /* the stack pointer is only a lower bound */
	/*
	 * Unless it is set to be thorough, a walk does not restore the registers that few rules
	 * use. If it then meets such a rule, it ends with `must_repeat`.
	 */
	bool is_thorough, has_skipped, must_repeat;
	uint64_t registers[OP_REGISTER_COUNT + 1],
		known; /* `known` is a mask; the last is the CFA */
	struct op_cursor stack;
	uint64_t stack_address;
	enum op_cut beyond_copy; /* what it means when the walk needs more than was copied */
	enum op_cut cut;	 /* why it ended; 0 at the outermost frame */
};

/* False if the sample lacks the registers. `mask` says which of perf's are in `regs`. */
bool op_walk_begin(struct op_walk *walk, const struct op_arch *arch, uint64_t mask,
		   struct op_cursor regs, struct op_cursor stack);
/* Moves to the caller, or returns false. OP_RULE_NONE follows the frame pointer. */
bool op_walk_step(struct op_walk *walk, struct op_rule *rule);

/* A return address may be past the end of its function; the byte before it never is. */
static inline uint64_t op_walk_address(const struct op_walk *walk)
{
	return walk->pc - !walk->pc_is_exact;
}
