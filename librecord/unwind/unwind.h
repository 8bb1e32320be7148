/*
 * The recorder's walk (bpf/programs/walk.h), which unwinds a sample's copy of the user stack. The
 * caller supplies the rule for each step.
 */
#pragma once

#include "bpf/programs/walk.h"
#include "librecord/unwind/rule.h"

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
/* Reads a word from the copy of the stack. Returns false if the word is outside the copy. */
bool op_walk_peek(struct op_walk *walk, uint64_t address, uint64_t *value);
/* Fills in the rule's short form, if it has none for this architecture yet. */
void op_rule_prepare(struct op_rule *rule, const struct op_arch *arch);
