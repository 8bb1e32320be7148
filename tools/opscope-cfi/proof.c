#include "tools/opscope-cfi/proof.h"

#include <dwarf.h>

/*
 * How far the decoding reaches on each side of the code in question. It starts with the least, and
 * goes further if the way to a return leads outside. x86 code falls into step within a few
 * instructions, wherever the decoding starts.
 */
#define LEAST_REACH 256
#define HASTY_REACH OP_KIB
#define MOST_REACH (16 * OP_KIB)
#define MOST_ROUNDS 64
#define LARGEST_FRAME (1 << 28)
#define CALL_ALIGNMENT 16

/* A caller's register is UNCHANGED, LOST, or saved so many bytes below the CFA. */
enum { UNCHANGED = 0, LOST = -1 };

/* The CFA is the register `base` plus `offset`. */
struct state {
	bool is_known;
	uint8_t base;
	int32_t offset, saved[OP_REGISTER_COUNT];
	struct proof_step *assumed; /* The state holds only if this call returns. It may be NULL. */
};

struct proof_step {
	uint64_t address, target;
	enum op_flow flow;
	bool is_exit; /* It leaves the function as a return does. */
	bool is_padding;
	bool is_target;		       /* Some jump leads here. */
	bool leads_out;		       /* It leads to code that was not decoded. */
	bool is_doubted, is_confirmed; /* It is a call that may not return, or has been seen to. */
	const struct proof_step *jumps_to;
	struct effect effect;
	struct state before;
};

static bool matters(const struct op_arch *arch, unsigned number)
{
	return number != arch->sp &&
	       (arch->preserved >> number & 1 || number == arch->return_address);
}

static void undo_move(const struct op_arch *arch, const struct move *move, struct state *state)
{
	bool is_in_frame = move->base == state->base;
	int64_t depth = (int64_t)state->offset - move->offset;

	if (move->kind == STORES) {
		for (unsigned i = 0; is_in_frame && i < OP_REGISTER_COUNT; i++)
			if (state->saved[i] > 0 && llabs(state->saved[i] - depth) < arch->word)
				state->saved[i] = i == move->value && state->saved[i] == depth
							  ? UNCHANGED
							  : LOST;
		return;
	}
	if (move->value == state->base) {
		int64_t offset = (int64_t)state->offset + move->offset;

		state->is_known &= move->kind == SETS && llabs(offset) < LARGEST_FRAME;
		state->base = move->base;
		state->offset = (int32_t)offset;
	}
	if (matters(arch, move->value) && state->saved[move->value] == UNCHANGED)
		state->saved[move->value] =
			move->kind == LOADS && is_in_frame && depth > 0 && depth < LARGEST_FRAME
				? (int32_t)depth
				: LOST;
}

/*
 * A call that never returns seems to run on into the next function, at whose start the stack is not
 * aligned for a call. Where a symbol gives the function's end, that cannot happen.
 */
static bool may_return(const struct op_arch *arch, const struct extent *extent,
		       const struct state *after)
{
	return extent->is_function || after->base != arch->sp ||
	       after->offset % CALL_ALIGNMENT == 0;
}

/* Returns the state before an instruction, given that after it. */
static struct state undo(const struct op_arch *arch, const struct extent *extent,
			 const struct effect *effect, struct state state)
{
	state.is_known &= !(effect->clobbered >> state.base & 1) &&
			  (!effect->is_call || may_return(arch, extent, &state));
	for (unsigned i = 0; i < OP_REGISTER_COUNT; i++)
		if (effect->clobbered >> i & 1 && matters(arch, i) && state.saved[i] == UNCHANGED)
			state.saved[i] = LOST;
	for (size_t i = OP_LEN(effect->moves); i-- && state.is_known;)
		if (effect->moves[i].kind)
			undo_move(arch, &effect->moves[i], &state);
	/* Nothing can be kept below the stack pointer yet. */
	for (unsigned i = 0; state.base == arch->sp && i < OP_REGISTER_COUNT; i++)
		if (state.saved[i] > state.offset)
			state.saved[i] = LOST;
	state.is_known &= state.saved[arch->return_address] != LOST &&
			  (state.base != arch->sp || state.offset >= 0);
	return state;
}

static struct state at_return(const struct op_arch *arch)
{
	struct state state = { true, arch->sp, .offset = arch->has_link_register ? 0 : arch->word };

	state.saved[arch->return_address] = state.offset;
	return state;
}

static void decode(struct proof *proof, const struct code *code, uint64_t from, uint64_t to,
		   bool is_plt)
{
	const struct op_arch *arch = code->arch;
	struct op_cursor in = code_at(code, from);
	bool has_pushed = false, runs_on = false;

	proof->steps.len = 0;
	for (in.left = OP_MIN(in.left, to - from); in.left;) {
		/* Zeroes between two functions would put the decoding out of step. */
		struct op_decoded decoded =
			!*in.at && !runs_on && !arch->has_link_register
				? (struct op_decoded){ 1, "nop", .flow = OP_TRAPS }
				: op_decode(proof->decoder, in, from);
		struct proof_step step = { from, decoded.target, decoded.flow,
					   .is_padding = strstr(decoded.text, "nop") ||
							 !strcmp(decoded.text, "xchg   %ax,%ax"),
					   .effect = effect_of(arch, decoded.text) };

		/* arm64 can return to any register. The header of a PLT is no tail call. */
		has_pushed |= step.effect.is_push;
		step.is_exit = step.flow == OP_RETURNS ? !strstr(decoded.text, "\tx")
						       : is_plt && step.flow == OP_JUMPS &&
								 !step.target && !has_pushed;
		OP_PUSH(proof->steps, step);
		has_pushed &= step.flow < OP_JUMPS;
		runs_on = step.flow <= OP_MAY_JUMP && !step.is_padding;
		in = op_cursor_from(in, decoded.size);
		from += decoded.size;
	}
	OP_PUSH(proof->steps, { from, .flow = OP_TRAPS });
}

static void link_steps(struct proof *proof, const struct extent *extent)
{
	struct proof_step *last = &proof->steps.at[proof->steps.len - 1];

	OP_EACH (step, proof->steps) {
		size_t count = OP_COUNT_UP_TO(proof->steps, step->target);

		if (!count || count == proof->steps.len) {
			step->leads_out = step->target && step->target >= extent->start &&
					  step->target < extent->end;
		} else if (proof->steps.at[count - 1].address == step->target) {
			step->jumps_to = &proof->steps.at[count - 1];
			proof->steps.at[count - 1].is_target = true;
		}
	}
	last->leads_out = last->address < extent->end;
}

/* The results of a round. A later one in the list outranks an earlier one. */
enum progress { SETTLED, ADVANCED, MUST_RESTART, CONTRADICTED };

static void judge(struct proof_step *call, bool returns)
{
	if (call && returns)
		call->is_confirmed = true;
	else if (call)
		call->flow = OP_TRAPS;
}

/* Works out a step's state from that of one that follows it. */
static enum progress derive(const struct op_arch *arch, const struct extent *extent,
			    struct proof_step *step, const struct proof_step *next)
{
	struct state *known = &step->before;

	if (next->leads_out && !step->leads_out) {
		step->leads_out = true;
		return ADVANCED;
	}
	if (!next->before.is_known)
		return SETTLED;
	struct state state = undo(arch, extent, &step->effect, next->before);

	/* If a call never returns, what follows it is padding, or is reached by a jump. */
	step->is_doubted = step->effect.is_call && (next->is_target || next->is_padding);
	if (step->is_doubted)
		state.assumed = step;
	if (state.is_known && !known->is_known) {
		*known = state;
		return ADVANCED;
	}
	if (!state.is_known || state.base != known->base)
		return SETTLED;
	bool agrees = state.offset == known->offset;

	if (state.assumed == known->assumed)
		return agrees ? SETTLED : CONTRADICTED;
	judge(state.assumed, agrees);
	judge(known->assumed, agrees);
	return agrees ? SETTLED : MUST_RESTART;
}

/* Takes it that each doubted call never returns, unless another path has agreed with it. */
static enum progress drop_unconfirmed(struct proof *proof)
{
	enum progress progress = SETTLED;

	OP_EACH (step, proof->steps)
		if (step->is_doubted && !step->is_confirmed && step->flow != OP_TRAPS) {
			judge(step, false);
			progress = MUST_RESTART;
		}
	return progress;
}

/* Returns false if the code contradicts itself, and so does not keep the conventions. */
static bool propagate(struct proof *proof, const struct op_arch *arch, const struct extent *extent)
{
	enum progress last = MUST_RESTART;

	for (unsigned round = 0; round < MOST_ROUNDS && last && last != CONTRADICTED; round++) {
		if (last == MUST_RESTART)
			OP_EACH (step, proof->steps)
				step->before =
					step->is_exit ? at_return(arch) : (struct state){ 0 };
		last = SETTLED;
		for (size_t i = proof->steps.len - 1; i-- && last < MUST_RESTART;) {
			struct proof_step *step = &proof->steps.at[i];
			enum progress by_jump = step->jumps_to
							? derive(arch, extent, step, step->jumps_to)
							: SETTLED;
			enum progress by_next = step->flow <= OP_MAY_JUMP
							? derive(arch, extent, step, step + 1)
							: SETTLED;

			last = OP_MAX(last, OP_MAX(by_jump, by_next));
		}
		last = last ? last : drop_unconfirmed(proof);
	}
	return last == SETTLED;
}

/* Tells whether decoding more code could prove another rule. */
static bool needs_more_code(const struct proof *proof)
{
	OP_EACH (step, proof->steps)
		if (step->address >= proof->start && step->address < proof->end &&
		    step->leads_out && !step->before.is_known && !step->is_padding)
			return true;
	return false;
}

static void prove(struct proof *proof, const struct code *code, const struct extent *extent,
		  bool is_plt, uint64_t elf_vaddr)
{
	const struct op_arch *arch = code->arch;

	proof->start = elf_vaddr;
	proof->end = elf_vaddr +
		     OP_MIN(extent->end - elf_vaddr, OP_RULE_SPAN - elf_vaddr % OP_RULE_SPAN);
	proof->steps.len = 0;
	if (!proof->decoder && arch->word == 8)
		proof->decoder = op_decoder_new((struct op_decoding){ .machine = arch->machine });
	for (uint64_t reach = LEAST_REACH; proof->decoder && reach <= MOST_REACH; reach *= 4) {
		uint64_t from = elf_vaddr - OP_MIN(elf_vaddr - extent->start, reach);

		decode(proof, code, arch->has_link_register ? from & ~3ULL : from,
		       proof->end + OP_MIN(extent->end - proof->end, reach), is_plt);
		link_steps(proof, extent);
		if (!propagate(proof, arch, extent))
			proof->steps.len = 0;
		if (!needs_more_code(proof) || (proof->is_hasty && reach >= HASTY_REACH))
			return;
	}
}

static void write_rule(const struct state *state, struct op_rule *rule)
{
	rule->kind = OP_RULE_STEP;
	rule->cfa[rule->cfa_step_count++] =
		(struct op_cfa_step){ (uint8_t)(DW_OP_breg0 + state->base), state->offset };
	for (uint8_t i = 0; i < OP_REGISTER_COUNT; i++)
		if (state->saved[i] != UNCHANGED)
			rule->saved[rule->saved_count++] =
				state->saved[i] == LOST
					? (struct op_saved_register){ i, .base = OP_BASE_LOST }
					: (struct op_saved_register){ i, OP_BASE_CFA, true,
								      -state->saved[i] };
}

bool prove_rule(struct proof *proof, const struct code *code, const struct extent *extent,
		bool is_plt, uint64_t elf_vaddr, struct ruling *ruling)
{
	if (elf_vaddr - proof->start >= proof->end - proof->start)
		prove(proof, code, extent, is_plt, elf_vaddr);
	size_t count = OP_COUNT_UP_TO(proof->steps, elf_vaddr);

	ruling->until = proof->end;
	if (!count || count == proof->steps.len)
		return false;
	const struct proof_step *step = &proof->steps.at[count - 1];

	ruling->until = OP_MIN(step[1].address, proof->end);
	ruling->starts_function =
		step->address == elf_vaddr && (count == 1 || step[-1].flow >= OP_JUMPS);
	if (step->before.is_known)
		write_rule(&step->before, &ruling->rule);
	return step->before.is_known;
}

void proof_clear(struct proof *proof)
{
	op_decoder_free(proof->decoder);
	free(proof->steps.at);
	*proof = (struct proof){ 0 };
}
