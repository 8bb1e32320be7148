#include "librecord/unwind/rule.h"

#include <elf.h>

const struct op_arch *op_arch_of(uint16_t elf_machine)
{
	return elf_machine == EM_X86_64	   ? &op_x86_64
	       : elf_machine == EM_386	   ? &op_i386
	       : elf_machine == EM_AARCH64 ? &op_arm64
					   : NULL;
}

void op_put_rule(struct op_buffer *out, const struct op_rule *rule)
{
	op_put_uint(out, rule->kind, 1);
	op_put_uint(out, rule->cfa_step_count, 1);
	op_put_uint(out, rule->saved_count, 1);
	for (size_t i = 0; i < rule->cfa_step_count; i++) {
		op_put_uint(out, rule->cfa[i].atom, 1);
		op_put_delta(out, (uint64_t)(int64_t)rule->cfa[i].number);
	}
	for (size_t i = 0; i < rule->saved_count; i++) {
		op_put_uint(out, rule->saved[i].number, 1);
		op_put_uint(out, (unsigned)rule->saved[i].base << 1 | rule->saved[i].in_memory, 1);
		op_put_delta(out, (uint64_t)(int64_t)rule->saved[i].offset);
	}
}

bool op_take_rule(struct op_cursor in, struct op_rule *rule)
{
	*rule = (struct op_rule){ .kind = op_take_u8(&in) };
	rule->cfa_step_count = op_take_u8(&in);
	rule->saved_count = op_take_u8(&in);
	if (rule->kind >= OP_RULE_KIND_COUNT || rule->cfa_step_count > OP_MOST_CFA_STEPS ||
	    rule->saved_count > OP_REGISTER_COUNT)
		return false;
	for (size_t i = 0; i < rule->cfa_step_count; i++) {
		rule->cfa[i].atom = op_take_u8(&in);
		rule->cfa[i].number = (int32_t)op_take_delta(&in);
	}
	for (struct op_saved_register *saved = rule->saved; saved < rule->saved + rule->saved_count;
	     saved++) {
		saved->number = op_take_u8(&in);
		uint8_t base = op_take_u8(&in);

		saved->base = base >> 1;
		saved->in_memory = base & 1;
		saved->offset = (int32_t)op_take_delta(&in);
		if (saved->number >= OP_REGISTER_COUNT || saved->base > OP_BASE_LOST)
			return false;
	}
	return !in.overrun;
}
