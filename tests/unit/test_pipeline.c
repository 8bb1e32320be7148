/* Reading llvm-mca's report. */
#include "tests/unit/support.h"

#include "libpp/annotate/pipeline.h"

#include <math.h>

static const char report[] =
	"Iterations:        500\nInstructions:      1000\nTotal Cycles:      1503\n\n"
	"IPC:               0.67\nBlock RThroughput: 1.0\n\n"
	"  Resource Pressure       [ 12.50% ]\n  - Register Dependencies [ 98.40% ]\n\n"
	"[1]    [2]    [3]    [4]    [5]    [6]    Instructions:\n"
	" 1      3     1.00                        imulq\t%rax, %rax\n"
	" 2      1     0.50    *                   jne\t-9\n\n"
	"Dynamic Dispatch Stall Cycles:\nRAT     - Register unavailable:   0\n"
	"SCHEDQ  - Scheduler full:         501  (33.3%)\n\n"
	"Resources:\n[0]   - Divider\n[1.0] - Port\n[1.1] - Port\n\n"
	"Resource pressure per iteration:\n[0]    [1.0]  [1.1]\n -     1.00   0.25\n\n";

static void a_report_has_its_figures(void **state)
{
	OP_AUTO(op_pipeline_deinit) struct op_pipeline loop = { 0 };
	OP_AUTO_FREE char *text = op_strdup(report);

	(void)state;
	assert_ok(op_pipeline_parse(&loop, text));
	assert_true(loop.cycles == 3.006 && loop.ipc == 0.67 && loop.least_cycles == 1);
	assert_true(loop.limits.at[0].value == 12.5 && loop.limits.at[1].value == 98.4);
	assert_true(loop.stalls.len == 1 && round(loop.stalls.at->value) == 33);
	assert_true(loop.ports.len == 2 && loop.ports.at[1].value == 0.25);
	assert_string_equal(loop.ports.at[1].name, "Port.1");
	assert_true(loop.instructions.len == 2 && loop.instructions.at->latency == 3);
	assert_string_equal(loop.instructions.at->text, "imulq %rax, %rax");
}

static void any_report_gives_finite_figures_or_an_error(void **state)
{
	uint64_t seed = 9;

	(void)state;
	for (int i = 0; i < 5000; i++) {
		OP_AUTO(op_pipeline_deinit) struct op_pipeline loop = { 0 };
		OP_AUTO_FREE struct op_buffer bytes =
			mutated(&seed, op_cursor_over(report, sizeof report - 1));
		OP_AUTO_FREE char *text = op_memdup(bytes.at, bytes.len);

		if (op_failed(op_pipeline_parse(&loop, text)))
			continue;
		assert_true(isfinite(loop.cycles) && loop.cycles > 0 && loop.instructions.len);
		OP_EACH (stall, loop.stalls)
			assert_true(isfinite(stall->value));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_report_has_its_figures),
		cmocka_unit_test(any_report_gives_finite_figures_or_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
