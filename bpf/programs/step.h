/*
 * Moves a walk (walk.h) to the caller's frame, by a rule (rule.h). The recorder and the BPF
 * unwinder both compile this code, so they cannot disagree. Each defines `peek`, its way of reading
 * the stack. A function that returns false has ended the walk, and has set its `cut`.
 */
#pragma once

#include "bpf/programs/masked.h"
#include "bpf/programs/walk.h"

#include <dwarf.h>

/* An address further than this above the stack pointer is taken to be on another stack. */
#define FARTHEST_ON_STACK (8 << 20)
#define STEP_INLINE static inline __attribute__((always_inline))

/* Reads a word of the stack, and returns false if it cannot be had. */
STEP_INLINE bool peek(struct op_walk *walk, uint64_t address, uint64_t *value);

#define REGISTER(number) walk->registers[masked(number, OP_WALK_SLOTS)]
#define VALUE(number) walk->values[masked(number, OP_WALK_SLOTS)]

STEP_INLINE uint64_t bit(unsigned number)
{
	return 1ULL << (number % OP_WALK_SLOTS);
}

STEP_INLINE bool is_known(const struct op_walk *walk, unsigned number)
{
	return walk->known & bit(number);
}

STEP_INLINE bool stop(struct op_walk *walk, enum op_cut why)
{
	walk->cut = why;
	return false;
}

STEP_INLINE bool load(struct op_walk *walk, uint64_t address, uint64_t *value)
{
	return peek(walk, address, value) ||
	       stop(walk, address - walk->stack_address < FARTHEST_ON_STACK ? walk->beyond_copy
									    : OP_CUT_NO_STACK);
}

STEP_INLINE bool apply_operator(uint8_t atom, uint64_t *left, uint64_t right)
{
	switch (atom) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_or:
		*left |= right;
		return true;
	case DW_OP_shl:
		*left <<= right & 63;
		return true;
	case DW_OP_shr:
		*left >>= right & 63;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

/* Supports the DWARF operations that compilers, linkers and assembly code use for a CFA. */
STEP_INLINE bool evaluate(struct op_walk *walk, const struct op_cfa_step *step)
{
	unsigned base = (unsigned)step->atom - DW_OP_breg0;
	uint64_t number = (uint64_t)(int64_t)step->number, depth = walk->depth;

	if (base < 32 && is_known(walk, base))
		VALUE(walk->depth++) = REGISTER(base) + number;
	else if (step->atom == DW_OP_consts)
		VALUE(walk->depth++) = number;
	else if (depth && step->atom == DW_OP_dup)
		VALUE(walk->depth++) = VALUE(depth - 1);
	else if (depth && step->atom == DW_OP_plus_uconst)
		VALUE(depth - 1) += number;
	else if (depth && step->atom == DW_OP_deref)
		return load(walk, VALUE(depth - 1), &VALUE(depth - 1));
	else if (depth > 1 && apply_operator(step->atom, &VALUE(depth - 2), VALUE(depth - 1)))
		walk->depth--;
	else
		return stop(walk, OP_CUT_NO_RULE);
	return true;
}

/* Puts the caller's value of a register in the working space, if it can be found. */
STEP_INLINE void find_saved(struct op_walk *walk, const struct op_arch *arch,
			    const struct op_saved_register *saved)
{
	uint64_t *value = &VALUE(saved->number);

	*value = REGISTER(saved->base) + (uint64_t)(int64_t)saved->offset;
	/*
	 * In an epilogue the rule still names stack slots that have been popped. Those registers
	 * already hold the caller's values.
	 */
	if (saved->in_memory && walk->pc_is_exact && *value < walk->registers[arch->sp] &&
	    saved->number != arch->return_address)
		return;
	walk->kept &= ~bit(saved->number);
	if (is_known(walk, saved->base) && (!saved->in_memory || load(walk, *value, value)))
		walk->found |= bit(saved->number);
}

/*
 * These two apply the above to the rule's entry number `i`. In BPF each is a function of its own,
 * or the verifier would follow every path through them once for each entry.
 */
static bool evaluate_entry(struct op_walk *walk, const struct op_rule *rule, unsigned i);
static void find_saved_entry(struct op_walk *walk, const struct op_rule *rule, unsigned i);

STEP_INLINE bool find_cfa(struct op_walk *walk, const struct op_rule *rule)
{
	walk->depth = 0;
	for (unsigned i = 0; i < OP_MOST_CFA_STEPS && i < rule->cfa_step_count; i++)
		if (!evaluate_entry(walk, rule, i))
			return false;
	walk->registers[OP_BASE_CFA] = VALUE(walk->depth - 1);
	return walk->depth || stop(walk, OP_CUT_NO_RULE);
}

/*
 * Finds the CFA when the stack pointer is not known. An arm64 frame record may lie anywhere in its
 * frame, so following one yields the caller's frame pointer but not its stack pointer. The rule
 * says where that frame pointer points relative to the CFA, which gives the CFA.
 */
STEP_INLINE bool find_cfa_by_record(struct op_walk *walk, const struct op_arch *arch,
				    const struct op_rule *rule)
{
	uint64_t fp = walk->registers[arch->fp];

	for (unsigned i = 0; i < OP_REGISTER_COUNT && i < rule->saved_count; i++) {
		const struct op_saved_register *saved = &rule->saved[i];

		if (saved->number != arch->fp)
			continue;
		walk->registers[OP_BASE_CFA] = fp - (uint64_t)(int64_t)saved->offset;
		return (saved->base == OP_BASE_CFA && saved->in_memory &&
			is_known(walk, arch->fp) && fp >= walk->registers[arch->sp]) ||
		       stop(walk, OP_CUT_NO_RULE);
	}
	return stop(walk, OP_CUT_NO_RULE);
}

/*
 * A register that the rule does not mention keeps its value, even if calls need not preserve it.
 * A caller's rule uses such a register only if its author knew that the callee leaves it alone.
 */
STEP_INLINE bool restore_registers(struct op_walk *walk, const struct op_arch *arch,
				   const struct op_rule *rule)
{
	uint64_t old_sp = walk->registers[arch->sp];

	walk->known |= bit(OP_BASE_CFA);
	walk->cut = OP_CUT_NO_RULE;
	walk->found = 0;
	/* In a leaf function the link register still holds the return address. */
	walk->kept = walk->known &
		     ~(arch->has_link_register ? bit(arch->perf_pc) : bit(arch->return_address));
	for (unsigned i = 0; i < OP_REGISTER_COUNT && i < rule->saved_count; i++)
		find_saved_entry(walk, rule, i);
	walk->registers[arch->sp] = walk->registers[OP_BASE_CFA];
	for (unsigned i = 0; i < OP_REGISTER_COUNT && i < rule->saved_count; i++) {
		unsigned number = rule->saved[i].number;
		uint64_t is_found = -(walk->found >> (number % OP_WALK_SLOTS) & 1);

		REGISTER(number) ^= (REGISTER(number) ^ VALUE(number)) & is_found;
	}
	walk->known = walk->kept | walk->found | bit(arch->sp);

	/* An arm64 signal frame saves the program counter apart from the link register. */
	bool is_signal = rule->kind == OP_RULE_SIGNAL;
	unsigned pc_from =
		arch->has_link_register && is_signal ? arch->perf_pc : arch->return_address;
	uint64_t sp = walk->registers[arch->sp];

	if (!is_known(walk, pc_from))
		return false;
	if (!is_signal && (sp < old_sp || (sp == old_sp && !walk->pc_is_exact)))
		return stop(walk, OP_CUT_NO_RULE);
	walk->pc = REGISTER(pc_from) & arch->address_mask;
	walk->pc_is_exact = is_signal;
	if (arch->has_link_register && !is_signal)
		walk->known &= ~bit(arch->return_address);
	/* A return address of 0 marks the outermost frame, but a signal at address 0 does not. */
	return walk->pc || stop(walk, is_signal ? OP_CUT_NO_RULE : OP_WHOLE);
}

/* Follows the frame record at `fp`. A failure leaves the registers as they were. */
STEP_INLINE bool follow_record(struct op_walk *walk, const struct op_arch *arch, uint64_t fp)
{
	if (!load(walk, fp, &walk->values[0]) || !load(walk, fp + arch->word, &walk->values[1]))
		return false;
	walk->registers[arch->fp] = walk->values[0];
	walk->registers[arch->sp] = fp + 2ULL * arch->word;
	walk->registers[arch->return_address] = walk->pc = walk->values[1] & arch->address_mask;
	walk->known = bit(arch->fp) | bit(arch->sp);
	walk->pc_is_exact = false;
	walk->sp_is_lower_bound = arch->has_link_register;
	return walk->pc || stop(walk, OP_CUT_NO_RULE);
}

STEP_INLINE bool step_by_frame_pointer(struct op_walk *walk, const struct op_arch *arch,
				       bool is_on_other_stack)
{
	uint64_t fp = walk->registers[arch->fp], sp = walk->registers[arch->sp];

	if (is_on_other_stack && walk->pc_is_exact)
		return stop(walk, OP_CUT_NO_STACK);
	if (!is_known(walk, arch->fp) || fp % arch->word ||
	    (!is_on_other_stack && fp - sp > FARTHEST_ON_STACK))
		return stop(walk, OP_CUT_NO_RULE);
	/*
	 * Just after "push %rbp", the new frame record is on top of the stack, and the frame
	 * pointer does not point to it yet.
	 */
	if (walk->pc_is_exact && !arch->has_link_register && peek(walk, sp, &walk->values[0]) &&
	    walk->values[0] == fp)
		fp = sp;
	return follow_record(walk, arch, fp);
}

/*
 * Applies the short form of a rule, if it can. A failure changes nothing and does not end the walk,
 * so the full rule can then be applied.
 */
STEP_INLINE bool step_fast(struct op_walk *walk, const struct op_arch *arch,
			   const struct op_fast_rule *fast)
{
	uint64_t cfa = REGISTER(fast->base) + (uint64_t)(int64_t)fast->cfa;
	uint64_t fp = walk->registers[arch->fp], pc;

	if (!fast->is_possible || walk->is_thorough || walk->pc_is_exact ||
	    walk->sp_is_lower_bound || !is_known(walk, fast->base) ||
	    cfa <= walk->registers[arch->sp] ||
	    (fast->saves_fp && !peek(walk, cfa + (uint64_t)(int64_t)fast->fp_at, &fp)) ||
	    !peek(walk, cfa + (uint64_t)(int64_t)fast->return_at, &pc) ||
	    !(pc & arch->address_mask))
		return false;
	walk->registers[arch->sp] = cfa;
	walk->registers[arch->fp] = fp;
	walk->known = (walk->known & bit(arch->fp)) | (uint64_t)fast->saves_fp << arch->fp |
		      bit(arch->sp);
	walk->pc = pc & arch->address_mask;
	return walk->has_skipped = true;
}

STEP_INLINE bool step_slowly(struct op_walk *walk, const struct op_arch *arch,
			     const struct op_rule *rule)
{
	bool lacks_sp = arch->has_link_register && walk->sp_is_lower_bound;

	switch (rule->kind) {
	case OP_RULE_STEP:
	case OP_RULE_SIGNAL:
		walk->must_repeat = walk->has_skipped && !rule->fast.is_possible;
		walk->sp_is_lower_bound = false;
		if (walk->must_repeat)
			return stop(walk, OP_CUT_NO_RULE);
		return (lacks_sp ? find_cfa_by_record(walk, arch, rule) : find_cfa(walk, rule)) &&
		       restore_registers(walk, arch, rule);
	case OP_RULE_NONE:
	case OP_RULE_SWITCH_BACK:
	case OP_RULE_SWITCH_PAST:
		return step_by_frame_pointer(walk, arch, rule->kind != OP_RULE_NONE);
	case OP_RULE_BEFORE_ENTRY: /* The caller must take `op_walk_address` anew. */
		if (walk->pc_is_exact)
			return stop(walk, OP_CUT_NO_RULE);
		walk->pc_is_exact = true;
		return stop(walk, OP_WHOLE);
	case OP_RULE_OUTERMOST:
		return stop(walk, OP_WHOLE);
	default:
		return stop(walk, rule->kind == OP_RULE_SWITCH ? OP_CUT_NO_STACK : OP_CUT_NO_RULE);
	}
}
