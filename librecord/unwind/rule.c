#include "librecord/unwind/rule.h"

#include <elf.h>

#define NONE 255
#define BITS(first, last) ((2ULL << (last)) - (1ULL << (first)))

const struct op_arch *op_arch_of(uint16_t elf_machine)
{
	static const struct op_arch x86_64 = {
		.word = 8,
		.sp = 7,
		.fp = 6,
		.return_address = 16,
		.preserved = BITS(3, 3) | BITS(6, 7) | BITS(12, 15),
		.address_mask = UINT64_MAX,
		.perf_pc = 8,
		.perf_count = 24,
		.from_perf = { 0,    3,	   2,	 1,    4, 5, 6,	 7,  16, NONE, NONE, NONE,
			       NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13,   14,   15 },
	};
	static const struct op_arch x86 = {
		.word = 4,
		.sp = 4,
		.fp = 5,
		.return_address = 8,
		.preserved = BITS(3, 7),
		.address_mask = UINT32_MAX,
		.perf_pc = 8,
		.perf_count = 9,
		.from_perf = { 0, 3, 1, 2, 6, 7, 5, 4, 8 },
	};
	static const struct op_arch arm64 = {
		.word = 8,
		.sp = 31,
		.fp = 29,
		.return_address = 30,
		.has_link_register = true,
		.preserved = BITS(19, 29) | BITS(31, 31),
		.address_mask = BITS(0, 47),
		.perf_pc = 32,
		.perf_count = 33,
		.from_perf = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
			       17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 },
	};

	return elf_machine == EM_X86_64	   ? &x86_64
	       : elf_machine == EM_386	   ? &x86
	       : elf_machine == EM_AARCH64 ? &arm64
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
		if (saved->number >= OP_REGISTER_COUNT || saved->base > OP_BASE_CFA)
			return false;
	}
	return !in.overrun;
}
