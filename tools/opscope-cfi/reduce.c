#include "tools/opscope-cfi/reduce.h"

#include <dwarf.h>

static bool fits(Dwarf_Word number)
{
	return (int64_t)number == (int32_t)number;
}

static bool reduce_cfa(Dwarf_Frame *frame, struct op_rule *rule)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || !count || count > OP_MOST_CFA_STEPS)
		return false;
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		uint8_t atom = op->atom;
		Dwarf_Word number = op->number;

		if (atom == DW_OP_bregx && number < 32) {
			atom = (uint8_t)(DW_OP_breg0 + number);
			number = op->number2;
		} else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
			number = atom - DW_OP_lit0;
			atom = DW_OP_consts;
		} else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
			atom = DW_OP_consts;
		}
		if (!fits(number))
			return false;
		rule->cfa[rule->cfa_step_count++] = (struct op_cfa_step){ atom, (int32_t)number };
	}
	return true;
}

/* Takes the forms that occur in practice: a register or the CFA, plus a constant. */
static bool reduce_location(const Dwarf_Op *ops, size_t count, struct op_saved_register *saved)
{
	Dwarf_Word offset = 0;

	saved->base = OP_BASE_CFA;
	saved->in_memory = true;
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		if (op->atom == DW_OP_plus_uconst) {
			offset += op->number;
		} else if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
			saved->base = op->atom - DW_OP_breg0;
			offset = op->number;
		} else if (op->atom == DW_OP_regx && op->number < OP_REGISTER_COUNT) {
			saved->base = (uint8_t)op->number;
			saved->in_memory = false;
		} else if (op->atom == DW_OP_stack_value) {
			saved->in_memory = false;
		} else if (op->atom != DW_OP_call_frame_cfa) {
			return false;
		}
	}
	saved->offset = (int32_t)offset;
	return fits(offset);
}

static enum op_rule_kind reduce(const struct op_arch *arch, Dwarf_Frame *frame, int return_column,
				bool is_signal, struct op_rule *rule)
{
	if (!reduce_cfa(frame, rule))
		return OP_RULE_UNUSABLE;
	for (uint8_t number = 0; number < OP_REGISTER_COUNT; number++) {
		struct op_saved_register saved = { .number = number };
		bool is_return = number == arch->return_address;
		Dwarf_Op room[3], *ops;
		size_t count;

		if (number > arch->return_address && number != arch->sp)
			continue;
		if (dwarf_frame_register(frame, is_return ? return_column : number, room, &ops,
					 &count))
			return OP_RULE_UNUSABLE;
		/* libdw calls most registers undefined where the information is silent. */
		if (!count && is_return && ops)
			return OP_RULE_OUTERMOST;
		if (!count && is_return && return_column != number &&
		    return_column < OP_REGISTER_COUNT)
			saved.base = (uint8_t)return_column;
		else if (!count)
			continue;
		else if (!reduce_location(ops, count, &saved))
			saved = (struct op_saved_register){ number, .base = OP_BASE_LOST };
		if (number != arch->sp || saved.in_memory || saved.base != OP_BASE_CFA ||
		    saved.offset)
			rule->saved[rule->saved_count++] = saved;
	}
	return is_signal ? OP_RULE_SIGNAL : OP_RULE_STEP;
}

uint64_t reduce_row(const struct op_arch *arch, Dwarf_Frame *frame, struct op_rule *rule)
{
	uint64_t until;
	bool is_signal;
	int return_column = dwarf_frame_info(frame, NULL, &until, &is_signal);

	rule->kind = (uint8_t)reduce(arch, frame, return_column, is_signal, rule);
	return until;
}
