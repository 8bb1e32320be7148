#include "librecord/unwind/unwind.h"

#include <dwarf.h>

/* An address further than this above the stack pointer is taken to be on another stack. */
#define FARTHEST_ON_STACK (8 * OP_MIB)
#define PREFETCHED_BYTES (8 * OP_KIB)
#define CACHE_LINE 64

static bool is_known(const struct op_walk *walk, unsigned number)
{
	return walk->known >> number & 1;
}

bool op_walk_begin(struct op_walk *walk, const struct op_arch *arch, uint64_t mask,
		   struct op_cursor regs, struct op_cursor stack)
{
	*walk = (struct op_walk){
		.arch = arch, .pc_is_exact = true, .stack = stack, .beyond_copy = OP_CUT_STACK_SIZE
	};
	/*
	 * Each step depends on the previous one, so without prefetching their cache misses could
	 * not overlap.
	 */
	for (size_t at = 0; at < stack.left && at < PREFETCHED_BYTES; at += CACHE_LINE)
		__builtin_prefetch(stack.at + at, 0, 0);
	for (unsigned bit = 0; bit < arch->perf_count; bit++) {
		if (!(mask >> bit & 1))
			continue;
		uint64_t value = op_take_u64(&regs) & (arch->word == 4 ? UINT32_MAX : UINT64_MAX);

		if (bit == arch->perf_pc)
			walk->pc = value;
		if (arch->from_perf[bit] < OP_REGISTER_COUNT) {
			walk->registers[arch->from_perf[bit]] = value;
			walk->known |= 1ULL << arch->from_perf[bit];
		}
	}
	walk->stack_address = walk->registers[arch->sp];
	return !regs.overrun && mask >> arch->perf_pc & 1 && is_known(walk, arch->sp);
}

static bool stop(struct op_walk *walk, enum op_cut why)
{
	walk->cut = why;
	return false;
}

/* Reads a word from the copy of the stack. Returns false if the word is outside the copy. */
static inline bool peek(const struct op_walk *walk, uint64_t address, uint64_t *value)
{
	struct op_cursor at = op_cursor_from(walk->stack, address - walk->stack_address);

	*value = walk->arch->word == 8 ? op_take_u64(&at) : op_take_u32(&at);
	return !at.overrun;
}

/* Reads a word as `peek` does, but a failure also sets the reason for the cut. */
static inline bool load(struct op_walk *walk, uint64_t address, uint64_t *value)
{
	return peek(walk, address, value) ||
	       stop(walk, address - walk->stack_address < FARTHEST_ON_STACK ? walk->beyond_copy
									    : OP_CUT_NO_STACK);
}

static bool apply_operator(uint8_t atom, uint64_t *left, uint64_t right)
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
	case DW_OP_shl:
		*left <<= right & 63;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

/* Supports the DWARF operations that compilers, linkers and assembly code use for a CFA. */
static bool evaluate_cfa(struct op_walk *walk, const struct op_rule *rule, uint64_t *cfa)
{
	uint64_t values[OP_MOST_CFA_STEPS];
	size_t depth = 0;

	for (const struct op_cfa_step *step = rule->cfa; step < rule->cfa + rule->cfa_step_count;
	     step++) {
		unsigned base = (unsigned)step->atom - DW_OP_breg0;
		uint64_t number = (uint64_t)(int64_t)step->number;

		if (base < 32 && is_known(walk, base)) {
			values[depth++] = walk->registers[base] + number;
		} else if (step->atom == DW_OP_consts) {
			values[depth++] = number;
		} else if (depth && step->atom == DW_OP_plus_uconst) {
			values[depth - 1] += number;
		} else if (depth && step->atom == DW_OP_deref) {
			if (!load(walk, values[depth - 1], &values[depth - 1]))
				return false;
		} else if (depth > 1 &&
			   apply_operator(step->atom, &values[depth - 2], values[depth - 1])) {
			depth--;
		} else {
			return stop(walk, OP_CUT_NO_RULE);
		}
	}
	if (!depth)
		return stop(walk, OP_CUT_NO_RULE);
	*cfa = values[depth - 1];
	return true;
}

static bool step_by_rule(struct op_walk *walk, const struct op_rule *rule)
{
	const struct op_arch *arch = walk->arch;
	uint64_t values[OP_REGISTER_COUNT], old_sp = walk->registers[arch->sp], found = 0;
	/* In a leaf function the link register still holds the return address. */
	uint64_t known = walk->known & (arch->preserved | (uint64_t)arch->has_link_register
								  << arch->return_address);

	if (!evaluate_cfa(walk, rule, &walk->registers[OP_BASE_CFA]))
		return false;
	walk->known |= 1ULL << OP_BASE_CFA;
	walk->cut = OP_CUT_NO_RULE;
	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct op_saved_register *saved = &rule->saved[i];

		values[i] = walk->registers[saved->base] + (uint64_t)(int64_t)saved->offset;
		/*
		 * In an epilogue the rule still names stack slots that have been popped. Those
		 * registers already hold the caller's values.
		 */
		if (saved->in_memory && walk->pc_is_exact && values[i] < old_sp &&
		    saved->number != arch->return_address)
			continue;
		known &= ~(1ULL << saved->number);
		if (is_known(walk, saved->base) &&
		    (!saved->in_memory || load(walk, values[i], &values[i])))
			found |= 1ULL << i;
	}
	walk->registers[arch->sp] = walk->registers[OP_BASE_CFA];
	for (size_t i = 0; i < rule->saved_count; i++) {
		if (found >> i & 1) {
			walk->registers[rule->saved[i].number] = values[i];
			known |= 1ULL << rule->saved[i].number;
		}
	}
	walk->known = known | 1ULL << arch->sp;

	/* An arm64 signal frame saves the program counter apart from the link register. */
	unsigned pc_from = arch->has_link_register && rule->kind == OP_RULE_SIGNAL
				   ? arch->perf_pc
				   : arch->return_address;
	uint64_t sp = walk->registers[arch->sp];

	if (!is_known(walk, pc_from))
		return false;
	if (rule->kind != OP_RULE_SIGNAL && (sp < old_sp || (sp == old_sp && !walk->pc_is_exact)))
		return stop(walk, OP_CUT_NO_RULE);
	walk->pc = walk->registers[pc_from] & arch->address_mask;
	walk->pc_is_exact = rule->kind == OP_RULE_SIGNAL;
	if (arch->has_link_register && !walk->pc_is_exact)
		walk->known &= ~(1ULL << arch->return_address);
	/* A return address of 0 marks the outermost frame, but a signal at address 0 does not. */
	return walk->pc || stop(walk, walk->pc_is_exact ? OP_CUT_NO_RULE : 0);
}

static bool step_by_frame_pointer(struct op_walk *walk)
{
	const struct op_arch *arch = walk->arch;
	uint64_t *registers = walk->registers, fp = registers[arch->fp], top = 0;

	if (!is_known(walk, arch->fp) || fp % arch->word || fp < registers[arch->sp] ||
	    fp - registers[arch->sp] > FARTHEST_ON_STACK)
		return stop(walk, OP_CUT_NO_RULE);
	/*
	 * Just after "push %rbp", the new frame record is on top of the stack, and the frame
	 * pointer does not point to it yet.
	 */
	if (walk->pc_is_exact && !arch->has_link_register &&
	    load(walk, registers[arch->sp], &top) && top == fp)
		fp = registers[arch->sp];
	if (!load(walk, fp, &registers[arch->fp]) || !load(walk, fp + arch->word, &walk->pc))
		return false;
	registers[arch->sp] = fp + 2ULL * arch->word;
	registers[arch->return_address] = walk->pc &= arch->address_mask;
	walk->known = 1ULL << arch->fp | 1ULL << arch->sp;
	walk->pc_is_exact = false;
	return walk->pc || stop(walk, OP_CUT_NO_RULE);
}

/*
 * Applies a rule when the stack pointer is not known. An arm64 frame record may lie anywhere in its
 * frame, so following one yields the caller's frame pointer but not its stack pointer. The rule
 * says where that frame pointer points relative to the CFA, which gives the CFA.
 */
static bool step_on_arm64(struct op_walk *walk, const struct op_rule *rule)
{
	struct op_rule by_record = *rule;
	uint64_t fp = walk->registers[walk->arch->fp];

	for (size_t i = 0; i < rule->saved_count; i++) {
		const struct op_saved_register *saved = &rule->saved[i];

		if (saved->number != walk->arch->fp || saved->base != OP_BASE_CFA ||
		    !saved->in_memory || fp < walk->registers[walk->arch->sp])
			continue;
		by_record.cfa_step_count = 1;
		by_record.cfa[0] = (struct op_cfa_step){ (uint8_t)(DW_OP_breg0 + walk->arch->fp),
							 (int32_t)(0U - (uint32_t)saved->offset) };
		return step_by_rule(walk, &by_record);
	}
	return stop(walk, OP_CUT_NO_RULE);
}

static struct op_fast_rule fast_rule_of(const struct op_rule *rule, const struct op_arch *arch)
{
	struct op_fast_rule fast = { arch, rule->cfa->number,
				     .base = (uint8_t)(rule->cfa->atom - DW_OP_breg0) };
	bool is_plain = rule->kind == OP_RULE_STEP && rule->cfa_step_count == 1 &&
			(fast.base == arch->sp || fast.base == arch->fp);
	unsigned fp_count = 0, return_count = 0;

	for (const struct op_saved_register *saved = rule->saved;
	     saved < rule->saved + rule->saved_count; saved++) {
		is_plain &=
			saved->in_memory && saved->base == OP_BASE_CFA && saved->number != arch->sp;
		fp_count += saved->number == arch->fp;
		return_count += saved->number == arch->return_address;
		fast.fp_at = saved->number == arch->fp ? saved->offset : fast.fp_at;
		fast.return_at =
			saved->number == arch->return_address ? saved->offset : fast.return_at;
	}
	fast.saves_fp = fp_count;
	fast.is_possible = is_plain && fp_count <= 1 && return_count == 1;
	return fast;
}

/*
 * Applies the short form of a rule. The walk must be at a return address. A failure changes
 * nothing, so the full rule can then be applied to find the reason.
 */
static inline bool step_fast(struct op_walk *walk, const struct op_fast_rule *fast)
{
	const struct op_arch *arch = walk->arch;
	uint64_t cfa = walk->registers[fast->base] + (uint64_t)(int64_t)fast->cfa;
	uint64_t fp = walk->registers[arch->fp], pc;

	if (!is_known(walk, fast->base) || cfa <= walk->registers[arch->sp] ||
	    !peek(walk, cfa + (uint64_t)(int64_t)fast->return_at, &pc) ||
	    !(pc & arch->address_mask) ||
	    (fast->saves_fp && !peek(walk, cfa + (uint64_t)(int64_t)fast->fp_at, &fp)))
		return false;
	walk->registers[arch->sp] = cfa;
	walk->registers[arch->fp] = fp;
	walk->known = (walk->known & 1ULL << arch->fp) | (uint64_t)fast->saves_fp << arch->fp |
		      1ULL << arch->sp;
	walk->pc = pc & arch->address_mask;
	return walk->has_skipped = true;
}

static __attribute__((noinline)) bool step_slowly(struct op_walk *walk, const struct op_rule *rule)
{
	bool sp_is_lower_bound = walk->sp_is_lower_bound;

	walk->sp_is_lower_bound = rule->kind == OP_RULE_NONE && walk->arch->has_link_register;
	switch (rule->kind) {
	case OP_RULE_STEP:
	case OP_RULE_SIGNAL:
		walk->must_repeat = walk->has_skipped && !rule->fast.is_possible;
		if (walk->must_repeat)
			return stop(walk, OP_CUT_NO_RULE);
		return sp_is_lower_bound ? step_on_arm64(walk, rule) : step_by_rule(walk, rule);
	case OP_RULE_NONE:
		return step_by_frame_pointer(walk);
	case OP_RULE_OUTERMOST:
		return stop(walk, 0);
	default:
		return stop(walk, rule->kind == OP_RULE_SWITCH ? OP_CUT_NO_STACK : OP_CUT_NO_RULE);
	}
}

bool op_walk_step(struct op_walk *walk, struct op_rule *rule)
{
	if (rule->fast.arch != walk->arch)
		rule->fast = fast_rule_of(rule, walk->arch);
	return (rule->fast.is_possible && !walk->is_thorough && !walk->pc_is_exact &&
		!walk->sp_is_lower_bound && step_fast(walk, &rule->fast)) ||
	       step_slowly(walk, rule);
}
