/*
 * Proves unwind rules for code that has no unwind information, from its instructions. At a return
 * the rule is known. Undoing one instruction at a time gives the rule at each place from which a
 * return can be reached. This needs neither symbols nor the start of the function. It works for
 * x86-64 and arm64.
 */
#pragma once

#include "tools/opscope-cfi/effects.h"
#include "tools/opscope-cfi/functions.h"

/* It holds the proof for the code that was asked about last. Zero it. */
struct proof {
	struct op_decoder *decoder;
	bool is_hasty; /* The caller sets it to have less code decoded, and fewer rules proved. */
	OP_VEC(struct proof_step) steps;
	uint64_t start, end; /* The addresses for which `steps` has the answer. */
};

/*
 * Fills in a zeroed ruling for an address in `extent`. If no rule can be proved, it returns false
 * and only sets `until`. `is_plt` says that each indirect jump goes to the start of a function.
 */
bool prove_rule(struct proof *proof, const struct code *code, const struct extent *extent,
		bool is_plt, uint64_t elf_vaddr, struct ruling *ruling);
/* Frees what the proof holds, and leaves it ready for use. */
void proof_clear(struct proof *proof);
