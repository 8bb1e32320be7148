/* The policy by which the daemon keeps to max-cpu and max-memory, against simulated costs. */
#include "tests/unit/support.h"

#include "librecord/budget.h"
#include "libutil/clock.h"
#include "libutil/map.h"

#define CAP_NS (20 * OP_MS) /* The budget for each second: 1% of two CPUs. */
#define ALL_BUT_RATE (OP_ECONOMY_LOWER_RATE - 1)
#define STACK_ECONOMIES (OP_ECONOMY_NO_NEW_RULES | OP_ECONOMY_SHORT_STACKS | OP_ECONOMY_SOME_STACKS)

static struct op_budget new_budget(void)
{
	return (struct op_budget){ 0.02, 100 * OP_MIB, ALL_BUT_RATE, .most_halvings = 6 };
}

static bool spend_a_second(struct op_budget *budget, uint64_t cpu_ns, uint64_t megabytes)
{
	return op_budget_update(budget,
				(struct op_spending){ OP_SECOND, cpu_ns, megabytes * OP_MIB, 0 });
}

static void a_cost_within_the_budget_gives_nothing_up(void **state)
{
	struct op_budget budget = new_budget(), none = { .useful_economies = ALL_BUT_RATE };

	(void)state;
	for (int i = 0; i < 1000; i++) {
		assert_false(spend_a_second(&budget, CAP_NS, 89));
		assert_false(spend_a_second(&none, OP_SECOND, 10000));
		assert_int_equal(
			op_budget_detail(&budget).economies | op_budget_detail(&none).economies, 0);
	}
}

static void a_burst_at_the_start_cuts_no_stack(void **state)
{
	struct op_budget budget = new_budget();

	(void)state;
	for (int i = 0; i < 60; i++) {
		spend_a_second(&budget, i < 8 ? 120 * OP_MS : 2 * OP_MS, 20);
		assert_int_equal(op_budget_detail(&budget).economies & STACK_ECONOMIES, 0);
	}
	assert_int_equal(op_budget_detail(&budget).economies, 0);
}

static void quiet_times_save_up_for_a_burst_of_limited_size(void **state)
{
	struct op_budget budget = new_budget();
	int seconds = 0;

	(void)state;
	for (int i = 0; i < 3600; i++)
		spend_a_second(&budget, 0, 20);
	for (; !(op_budget_detail(&budget).economies & STACK_ECONOMIES); seconds++)
		spend_a_second(&budget, 220 * OP_MS, 20); /* This is ten seconds of debt. */
	assert_int_equal(seconds, 35);
}

static void detail_goes_in_order_and_comes_back(void **state)
{
	static const struct {
		uint32_t economies, rate_halvings;
	} steps[] = { { 1, 0 },	 { 3, 0 },  { 7, 0 },  { 15, 0 }, { 31, 0 }, { 63, 1 },
		      { 63, 2 }, { 63, 3 }, { 63, 4 }, { 63, 5 }, { 63, 6 }, { 63, 6 } };
	struct op_budget budget = new_budget();

	(void)state;
	for (size_t i = 0; i < OP_LEN(steps); i++) {
		spend_a_second(&budget, OP_SECOND, 20);
		assert_int_equal(op_budget_detail(&budget).economies, steps[i].economies);
		assert_int_equal(op_budget_detail(&budget).rate_halvings, steps[i].rate_halvings);
	}
	for (int i = 0; i < 25; i++)
		spend_a_second(&budget, 0, 20);
	assert_int_equal(op_budget_detail(&budget).economies,
			 OP_ECONOMY_NO_COPIES | OP_ECONOMY_SLOW_POLLING);
	for (int i = 0; i < 35; i++)
		spend_a_second(&budget, 0, 20);
	assert_int_equal(op_budget_detail(&budget).economies, 0);
}

static void useless_economies_are_skipped(void **state)
{
	struct op_budget budget = new_budget();

	(void)state;
	budget.useful_economies &= ~(uint32_t)STACK_ECONOMIES;
	for (int i = 0; i < 3; i++)
		spend_a_second(&budget, OP_SECOND, 20);
	assert_int_equal(op_budget_detail(&budget).economies,
			 budget.useful_economies | OP_ECONOMY_LOWER_RATE);
	assert_int_equal(op_budget_detail(&budget).rate_halvings, 1);
}

/* In this model each economy saves a tenth, each halving saves half, and the load is noisy. */
static void any_overload_averages_out_at_the_budget(void **state)
{
	(void)state;
	for (uint64_t load = 2; load <= 40; load++) {
		struct op_budget budget = new_budget();
		uint64_t spent_ns = 0;

		for (uint64_t second = 0; second < 1100; second++) {
			struct op_detail detail = op_budget_detail(&budget);
			uint64_t cpu_ns =
				load * CAP_NS * (80 + op_mix(load << 32, second) % 41) / 100;

			for (int i = __builtin_popcount(detail.economies & ALL_BUT_RATE); i; i--)
				cpu_ns -= cpu_ns / 10;
			cpu_ns >>= detail.rate_halvings;
			spend_a_second(&budget, cpu_ns, 20);
			spent_ns += second >= 100 ? cpu_ns : 0;
		}
		assert_in_range(spent_ns / 1000, CAP_NS * 98 / 100, CAP_NS * 102 / 100);
	}
}

static void memory_costs_caches_first_and_never_the_rate(void **state)
{
	struct op_budget budget = new_budget();

	(void)state;
	assert_false(spend_a_second(&budget, 0, 95));
	assert_true(spend_a_second(&budget, 0, 95));
	assert_int_equal(op_budget_detail(&budget).economies, 0);
	for (int i = 0; i < 30; i++)
		assert_false(spend_a_second(&budget, 0, 95));
	assert_int_equal(op_budget_detail(&budget).economies, ALL_BUT_RATE);
	spend_a_second(&budget, 0, 80);
	assert_int_equal(op_budget_detail(&budget).economies, ALL_BUT_RATE);
	for (int i = 0; i < 5; i++)
		spend_a_second(&budget, 0, 70);
	assert_int_equal(op_budget_detail(&budget).economies, 0);
}

static void detail_returns_when_memory_stays_below_the_mark(void **state)
{
	struct op_budget budget = new_budget();

	(void)state;
	for (int i = 0; i < 30; i++)
		spend_a_second(&budget, 0, 95);
	for (int i = 0; i < 5 * 30 - 1; i++)
		spend_a_second(&budget, 0, 85);
	assert_int_equal(op_budget_detail(&budget).economies, OP_ECONOMY_NO_COPIES);
	spend_a_second(&budget, 0, 85);
	assert_int_equal(op_budget_detail(&budget).economies, 0);
}

static void drops_that_free_nothing_become_rare(void **state)
{
	struct op_budget budget = new_budget();
	int drops = 0;

	(void)state;
	for (int i = 0; i < 3600; i++)
		drops += spend_a_second(&budget, 0, 95);
	assert_int_equal(drops, 6); /* They come after 0, 1, 3, 7, 15 and 31 minutes. */
	for (int i = 0; i < 60; i++)
		spend_a_second(&budget, 0, 85);
	assert_false(spend_a_second(&budget, 0, 95));
	assert_true(spend_a_second(&budget, 0, 95));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cost_within_the_budget_gives_nothing_up),
		cmocka_unit_test(a_burst_at_the_start_cuts_no_stack),
		cmocka_unit_test(quiet_times_save_up_for_a_burst_of_limited_size),
		cmocka_unit_test(detail_goes_in_order_and_comes_back),
		cmocka_unit_test(useless_economies_are_skipped),
		cmocka_unit_test(any_overload_averages_out_at_the_budget),
		cmocka_unit_test(memory_costs_caches_first_and_never_the_rate),
		cmocka_unit_test(detail_returns_when_memory_stays_below_the_mark),
		cmocka_unit_test(drops_that_free_nothing_become_rare),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
