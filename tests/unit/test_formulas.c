/* Tables of formulas. */
#include "tests/unit/support.h"

#include "libpmu/counting/plan.h"

#include <math.h>
#include <stdio.h>

/* Appends a random sum of products, and returns its value. */
static long double make_sum(uint64_t *seed, FILE *out, int depth)
{
	long double sum = 0, product = 1;

	for (char sign = '+', by = '*';;) {
		long double factor = (long double)(1 + random_below(seed, 9));

		fputs(random_below(seed, 2) ? " " : "", out);
		if (depth && !random_below(seed, 3)) {
			fputc('(', out);
			factor = make_sum(seed, out, depth - 1);
			fputc(')', out);
		} else {
			fprintf(out, "%.0Lf", factor);
		}
		product = by == '*' ? product * factor : factor != 0 ? product / factor : NAN;
		by = "*/+-..."[random_below(seed, 7)];
		if (by != '*' && by != '/')
			sum += sign == '+' ? product : -product;
		if (by == '.')
			return sum;
		fprintf(out, " %c ", by);
		if (by == '+' || by == '-')
			sign = by, by = '*', product = 1;
	}
}

static void formulas_have_their_value(void **state)
{
	uint64_t seed = 7;

	(void)state;
	for (int i = 0; i < 200; i++) {
		OP_AUTO(op_plan_deinit) struct op_plan plan = { 0 };
		OP_AUTO_FREE char *text = NULL;
		size_t size;
		FILE *out = open_memstream(&text, &size);

		fputs("x = ", out);
		long double expected = make_sum(&seed, out, 2);

		fclose(out);
		assert_ok(op_formulas_parse(&plan.formulas, "table", text));
		op_plan_init(&plan, false);
		assert_ok(op_plan_add_metrics(&plan, "x"));
		struct op_value value = op_readout_value(&plan, plan.readouts.at, NULL, 1);

		assert_true(isnan(expected) ? !!value.problem : value.number == expected);
	}
}

static void any_table_is_parsed_or_explained(void **state)
{
	static const char table[] = "cpu *\ntogether cs faults\n_a = [msr/tsc/] / 1e9\r\n"
				    "b.c % = 100 * (cs - _a) / seconds # Text\nd = b.c + d\n";
	uint64_t seed = 11;

	(void)state;
	for (int i = 0; i < 20000; i++) {
		OP_AUTO(op_formulas_deinit) struct op_formulas formulas = { 0 };
		OP_AUTO_FREE struct op_buffer bytes =
			mutated(&seed, op_cursor_over(table, sizeof table - 1));
		OP_AUTO_FREE char *text = op_memdup(bytes.at, bytes.len);
		struct op_error *err = op_formulas_parse(&formulas, "table", text);

		if (err)
			expect_error(err, "table: line ");
	}
}

static void counts_that_took_turns_are_scaled(void **state)
{
	OP_AUTO(op_plan_deinit) struct op_plan plan = { 0 };

	(void)state;
	op_plan_init(&plan, false);
	assert_ok(op_plan_add_events(&plan, "page-faults"));
	struct op_value value =
		op_readout_value(&plan, plan.readouts.at,
				 &(struct op_count){ 1ULL << 60, 400, 100, OP_COUNT_RAW }, 1);

	assert_true(value.number == 1ULL << 62 && value.share == 0.25);
	assert_non_null(op_readout_value(&plan, plan.readouts.at,
					 &(struct op_count){ 0, 400, 0, OP_COUNT_RAW }, 1)
				.problem);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(formulas_have_their_value),
		cmocka_unit_test(any_table_is_parsed_or_explained),
		cmocka_unit_test(counts_that_took_turns_are_scaled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
