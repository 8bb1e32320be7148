/* Single steps over stacks that are plain arrays, for both architectures. */
#include "tests/unit/support.h"

#include "librecord/unwind/unwind.h"

#include <dwarf.h>
#include <elf.h>

#define STACK 0x7000

static struct op_walk begin(uint16_t machine, uint64_t fp, uint64_t link, const uint64_t *stack,
			    size_t words)
{
	const struct op_arch *arch = op_arch_of(machine);
	uint64_t regs[OP_REGISTER_COUNT] = { 0 };
	struct op_walk walk;

	for (size_t i = 0; i < arch->perf_count; i++)
		regs[i] = i == arch->perf_pc		   ? 0x1234
			  : arch->from_perf[i] == arch->sp ? STACK
			  : arch->from_perf[i] == arch->fp ? fp
							   : link;
	assert_true(op_walk_begin(&walk, arch, (1ULL << arch->perf_count) - 1,
				  op_cursor_over(regs, sizeof regs),
				  op_cursor_over(stack, 8 * words)));
	return walk;
}

static void x86_64_rules(void **state)
{
	const uint64_t stack[] = { 0xaaa, STACK + 24, 0xbbb, 0, 0xccc };
	/* At a "ret", after %rbp was popped; a frame with %rbp saved; and a frame pointer. */
	struct op_rule at_return = { .kind = OP_RULE_STEP,
				     1,
				     2,
				     { { DW_OP_breg7, 8 } },
				     { { 6, OP_BASE_CFA, true, -16 },
				       { 16, OP_BASE_CFA, true, -8 } } };
	struct op_rule framed = at_return, none = { .kind = OP_RULE_NONE };
	struct op_walk walk = begin(EM_X86_64, 0x5555, 0, stack, OP_LEN(stack));

	(void)state;
	framed.cfa[0].number = 16;
	assert_true(op_walk_step(&walk, &at_return) && walk.pc == 0xaaa &&
		    walk.registers[6] == 0x5555);
	assert_int_equal(op_walk_address(&walk), 0xaa9);
	assert_true(op_walk_step(&walk, &framed) && walk.pc == 0xbbb);
	assert_true(op_walk_step(&walk, &none) && walk.pc == 0xccc);
	assert_false(op_walk_step(&walk, &framed));
	assert_int_equal(walk.cut, OP_CUT_STACK_SIZE);
}

static void arm64_rules(void **state)
{
	/*
	 * A JIT frame's record, with locals above it; then a C frame whose record is at its bottom.
	 */
	const uint64_t stack[] = { STACK + 32, 0x00ff000000000bbb, 1, 2, 0, 0xccc, 3, 4 };
	struct op_rule leaf = { .kind = OP_RULE_STEP, 1, 0, { { DW_OP_breg31, 0 } }, { { 0 } } },
		       none = { .kind = OP_RULE_NONE };
	struct op_rule framed = { .kind = OP_RULE_STEP,
				  1,
				  2,
				  { { DW_OP_breg31, 32 } },
				  { { 29, OP_BASE_CFA, true, -32 },
				    { 30, OP_BASE_CFA, true, -24 } } };
	struct op_walk walk = begin(EM_AARCH64, STACK, 0xaaa, stack, OP_LEN(stack));

	(void)state;
	assert_true(op_walk_step(&walk, &leaf) && walk.pc == 0xaaa);
	assert_true(op_walk_step(&walk, &none) && walk.pc == 0xbbb);
	assert_true(op_walk_step(&walk, &framed) && walk.pc == 0xccc &&
		    walk.registers[31] == STACK + 64);
	/* only the innermost frame has the link register */
	assert_false(op_walk_step(&walk, &leaf));
	assert_int_equal(walk.cut, OP_CUT_NO_RULE);
}

static void any_rule_stays_in_bounds(void **state)
{
	const uint64_t stack[] = { STACK, STACK + 8, STACK + 16, 0x1234 };
	struct op_rule good = {
		.kind = OP_RULE_STEP,
		4,
		1,
		{ { DW_OP_breg7, 0 }, { DW_OP_deref, 0 }, { DW_OP_consts, 16 }, { DW_OP_plus, 0 } },
		{ { 16, OP_BASE_CFA, true, -8 } }
	};
	OP_AUTO_FREE struct op_buffer encoded = { 0 };
	uint64_t seed = 12, stepped = 0;
	struct op_rule rule;

	(void)state;
	op_put_rule(&encoded, &good);
	assert_true(op_take_rule(op_buffer_cursor(&encoded), &rule));
	assert_true(rule.cfa[2].number == 16 && rule.saved[0].offset == -8 &&
		    rule.saved[0].in_memory);
	for (int i = 0; i < 50000; i++) {
		OP_AUTO_FREE struct op_buffer bytes = mutated(&seed, op_buffer_cursor(&encoded));
		struct op_walk walk =
			begin(i % 2 ? EM_X86_64 : EM_AARCH64, STACK, STACK, stack, OP_LEN(stack));

		stepped +=
			op_take_rule(op_buffer_cursor(&bytes), &rule) && op_walk_step(&walk, &rule);
	}
	assert_true(stepped > 100);
}

static struct op_rule random_rule(uint64_t *seed, const struct op_arch *arch)
{
	const uint8_t other = arch->has_link_register ? 19 : 3;
	const uint8_t bases[] = { arch->sp, arch->sp, arch->sp, arch->sp, arch->fp, other },
		      numbers[] = { arch->return_address, arch->fp, other };
	struct op_rule rule = { .kind = random_below(seed, 16) ? OP_RULE_STEP : OP_RULE_NONE, 1 };

	rule.cfa[0].atom = (uint8_t)(DW_OP_breg0 + bases[random_below(seed, OP_LEN(bases))]);
	rule.cfa[0].number = 8 * (int32_t)(random_below(seed, 8));
	for (size_t i = 0; i < OP_LEN(numbers); i++)
		if (random_below(seed, i ? 2 : 32))
			rule.saved[rule.saved_count++] =
				(struct op_saved_register){ numbers[i], OP_BASE_CFA,
							    random_below(seed, 32) != 0,
							    -8 * (int32_t)(i + 1) };
	return rule;
}

static void skipping_registers_changes_no_stack(void **state)
{
	uint64_t seed = 5, stack[64], skipped = 0, repeated = 0;

	(void)state;
	for (int i = 0; i < 50000; i++) {
		for (size_t at = 0; at < OP_LEN(stack); at++)
			stack[at] = random_below(&seed, 64)
					    ? STACK + 8 * (at + random_below(&seed, 8))
					    : 0;
		struct op_walk quick = begin(i % 2 ? EM_X86_64 : EM_AARCH64, STACK + 16, STACK + 8,
					     stack, OP_LEN(stack));
		struct op_walk thorough = quick;

		thorough.is_thorough = true;
		for (bool goes_on = true; goes_on;) {
			struct op_rule rule = random_rule(&seed, quick.arch);

			goes_on = op_walk_step(&quick, &rule);
			if (quick.must_repeat)
				break;
			assert_int_equal(goes_on, op_walk_step(&thorough, &rule));
			assert_int_equal(goes_on ? quick.pc : quick.cut,
					 goes_on ? thorough.pc : thorough.cut);
		}
		skipped += quick.has_skipped;
		repeated += quick.must_repeat;
	}
	assert_true(skipped > 10000 && repeated > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_64_rules),
		cmocka_unit_test(arm64_rules),
		cmocka_unit_test(any_rule_stays_in_bounds),
		cmocka_unit_test(skipping_registers_changes_no_stack),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
