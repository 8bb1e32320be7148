#include "librecord/unwind/unwind.h"

#include "bpf/programs/step.h"

#define PREFETCHED_BYTES (8 * OP_KIB)
#define CACHE_LINE 64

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

STEP_INLINE bool peek(struct op_walk *walk, uint64_t address, uint64_t *value)
{
	struct op_cursor at = op_cursor_from(walk->stack, address - walk->stack_address);

	*value = walk->arch->word == 8 ? op_take_u64(&at) : op_take_u32(&at);
	return !at.overrun;
}

bool op_walk_peek(struct op_walk *walk, uint64_t address, uint64_t *value)
{
	return peek(walk, address, value);
}

static bool evaluate_entry(struct op_walk *walk, const struct op_rule *rule, unsigned i)
{
	return evaluate(walk, &rule->cfa[i]);
}

static void find_saved_entry(struct op_walk *walk, const struct op_rule *rule, unsigned i)
{
	find_saved(walk, walk->arch, &rule->saved[i]);
}

static struct op_fast_rule fast_rule_of(const struct op_rule *rule, const struct op_arch *arch)
{
	struct op_fast_rule fast = { rule->cfa->number, .machine = arch->machine,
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

void op_rule_prepare(struct op_rule *rule, const struct op_arch *arch)
{
	if (rule->fast.machine != arch->machine)
		rule->fast = fast_rule_of(rule, arch);
}

static __attribute__((noinline)) bool take_slow_step(struct op_walk *walk,
						     const struct op_rule *rule)
{
	return step_slowly(walk, walk->arch, rule);
}

bool op_walk_step(struct op_walk *walk, struct op_rule *rule)
{
	op_rule_prepare(rule, walk->arch);
	return step_fast(walk, walk->arch, &rule->fast) || take_slow_step(walk, rule);
}
