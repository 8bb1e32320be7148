/* Spans are published to the BPF unwinder's table, and found there as the program finds them. */
#include "tests/unit/support.h"

#include "librecord/unwind/publisher.h"

#include <dwarf.h>

#define RULES 50
#define SPANS 60000 /* So many fill the pool more than once. */

/* The span's number decides its rows, so they can be made again to check them. */
static size_t make_rows(uint64_t number, struct op_rule_row *rows)
{
	uint64_t seed = op_key_mix(1, number);
	size_t count = 0;

	for (uint64_t start = 0; start < OP_RULE_SPAN; start += 1 + random_below(&seed, 30))
		rows[count++] = (struct op_rule_row){ (uint16_t)start,
						      (uint16_t)random_below(&seed, RULES) };
	return count;
}

/* Returns false if the table does not have the span. */
static bool check_span(const struct op_rule_table *table, uint64_t number)
{
	struct op_rule_row expected[OP_RULE_SPAN];
	size_t count = make_rows(number, expected), row = 1;
	uint32_t position = op_table_find(table, op_key_mix(2, number));
	const uint32_t *rows = (const void *)&table->pool[position + 1];

	for (size_t i = 0; position && i < count; i++) {
		while (row < rows[0] && rows[row + 1] >> OP_POOL_BITS <= expected[i].start)
			row++;
		const struct op_rule *rule = (const void *)&table->pool[rows[row] % OP_POOL_WORDS];

		assert_int_equal(rule->cfa[0].number, 8 * expected[i].rule);
	}
	return position;
}

static void a_span_is_found_whole_or_not_at_all(void **state)
{
	OP_AUTO_FREE struct op_rule_table *table = OP_NEW(struct op_rule_table);
	OP_AUTO_FREE struct op_rule *rules = op_resize(NULL, RULES, sizeof *rules);
	struct op_publisher publisher = { table, .arch = &op_x86_64 };
	struct op_rule_row rows[OP_RULE_SPAN];
	uint64_t seed = 3, found = 0;

	(void)state;
	for (int i = 0; i < RULES; i++)
		rules[i] = (struct op_rule){ .kind = OP_RULE_STEP,
					     .cfa_step_count = 1,
					     .cfa = { { DW_OP_breg7, 8 * i } } };
	for (uint64_t number = 0; number < SPANS; number++) {
		op_publish(&publisher, op_key_mix(2, number), rows, make_rows(number, rows), rules);
		assert_true(check_span(table, number));
		assert_false(check_span(table, number + 1));
		found += check_span(table, random_below(&seed, number + 1));
	}
	assert_true(table->generation >= 2 && found > SPANS / 4 && found < SPANS);
	free(publisher.positions.at);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(a_span_is_found_whole_or_not_at_all) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
