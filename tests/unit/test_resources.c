/* The arithmetic behind the events of resources: the hooks' duty, and the thinning of a sweep. */
#include "tests/unit/support.h"

#include "librecord/budget.h"
#include "librecord/resource/duty.h"
#include "librecord/resource/thinning.h"
#include "libutil/clock.h"
#include "libutil/map.h"

#define CYCLE_NS (10 * OP_SECOND)

struct outcome {
	double spent_seconds;		/* What all the hooks cost. */
	double covered[OP_HOOK_GROUPS]; /* Each group's attached seconds, times its scale. */
	double attached[OP_HOOK_GROUPS];
};

/* Runs the policy for so many seconds, on hooks that would keep so many CPUs busy. */
static struct outcome run_duty(struct op_duty *duty, const double cpus[OP_HOOK_GROUPS],
			       uint64_t seconds)
{
	struct outcome outcome = { 0 };
	uint64_t spent_ns[OP_HOOK_GROUPS], now_ns = duty->updated_ns,
					   end_ns = now_ns + seconds * OP_SECOND;

	for (size_t i = 0; i < OP_HOOK_GROUPS; i++)
		spent_ns[i] = duty->groups[i].spent_ns;
	while (now_ns < end_ns) {
		uint64_t cycle_end_ns = (now_ns / CYCLE_NS + 1) * CYCLE_NS;
		uint64_t step_ns =
			op_duty_update(duty, now_ns, cycle_end_ns, spent_ns) + 1000 - now_ns;

		for (size_t i = 0; i < OP_HOOK_GROUPS; i++) {
			double attached = duty->groups[i].scale ? (double)step_ns / OP_SECOND : 0;

			spent_ns[i] += (uint64_t)(cpus[i] * attached * OP_SECOND);
			outcome.spent_seconds += cpus[i] * attached;
			outcome.attached[i] += attached;
			outcome.covered[i] += attached * duty->groups[i].scale / OP_FULL_TIME;
		}
		now_ns += step_ns;
	}
	op_duty_update(duty, now_ns, (now_ns / CYCLE_NS + 1) * CYCLE_NS, spent_ns);
	return outcome;
}

static void assert_near(double value, double expected, double share)
{
	if (value < expected * (1 - share) || value > expected * (1 + share))
		fail_msg("%f is not within %g of %f", value, share, expected);
}

static void dear_hooks_are_sliced_without_bias_and_come_back(void **state)
{
	struct op_duty duty = { 0.01, 2, .cycle_ns = CYCLE_NS };

	(void)state;
	op_duty_begin(&duty, 0, (uint64_t[OP_HOOK_GROUPS]){ 0 });
	struct outcome busy = run_duty(&duty, (double[]){ 0.2, 0.0001, 0.02, 0.01 }, 3600);

	assert_true(busy.spent_seconds < 0.01 * 3600);
	for (size_t i = 0; i < OP_WAKER_HOOKS; i++)
		assert_near(busy.covered[i], 3600, 0.01);
	assert_near(busy.attached[OP_IO_HOOKS], 3600, 0.01);
	assert_true(busy.attached[OP_WAKER_HOOKS] < 2);
	struct outcome calm = run_duty(&duty, (double[]){ 0.001, 0.0001, 0.0001, 0.0001 }, 600);

	for (size_t i = 0; i < OP_HOOK_GROUPS; i++)
		assert_near(calm.attached[i], 600, 0.05);
}

static void a_burst_or_a_recording_without_a_budget_is_not_sliced(void **state)
{
	(void)state;
	for (int has_budget = 0; has_budget < 2; has_budget++) {
		struct op_duty duty = { 0.01 * has_budget, 2, .cycle_ns = CYCLE_NS };
		uint64_t seconds = has_budget ? 9 : 900;

		op_duty_begin(&duty, 0, (uint64_t[OP_HOOK_GROUPS]){ 0 });
		assert_near(run_duty(&duty, (double[]){ 0.2, 0, 0, 0 }, seconds)
				    .attached[OP_MEMORY_HOOKS],
			    (double)seconds, 0.01);
	}
}

static void hooks_that_fit_their_share_come_back_after_a_squeeze(void **state)
{
	static const double cpus[OP_HOOK_GROUPS] = { [OP_MEMORY_HOOKS] = 0.009 };
	struct op_duty duty = { 0.01, 2, .cycle_ns = CYCLE_NS, .is_squeezed = true };

	(void)state;
	op_duty_begin(&duty, 0, (uint64_t[OP_HOOK_GROUPS]){ 0 });
	assert_true(run_duty(&duty, cpus, 60).attached[OP_MEMORY_HOOKS] < 15);
	duty.is_squeezed = false;
	struct outcome released = run_duty(&duty, cpus, 600);

	assert_near(released.attached[OP_MEMORY_HOOKS], 600, 0.02);
	assert_near(released.attached[OP_WAKER_HOOKS], 600, 0.02);
}

static void the_hooks_are_squeezed_where_there_is_no_stack_to_cut(void **state)
{
	struct op_budget budget = { .cpus = 0.02, .useful_economies = 3 };

	(void)state;
	for (int second = 0; second < 60; second++)
		op_budget_update(&budget, (struct op_spending){ OP_SECOND, 40 * OP_MS, 0, 0 });
	assert_true(op_budget_detail(&budget).squeezes_hooks);
}

/* The daemon wants 70% of the budget, as in an endless build, and the hooks want all of it. */
static void the_hooks_give_way_before_a_stack_is_cut(void **state)
{
	struct op_budget budget = { .cpus = 0.02, .useful_economies = OP_ECONOMY_LOWER_RATE - 1 };
	struct op_duty duty = { OP_DEFERRED_SHARE * budget.cpus, 2, .cycle_ns = CYCLE_NS };
	double spent_seconds = 0, covered_seconds = 0;

	(void)state;
	op_duty_begin(&duty, 0, (uint64_t[OP_HOOK_GROUPS]){ 0 });
	while (duty.updated_ns < OP_HOUR) {
		uint64_t began_ns = duty.updated_ns;
		struct outcome hooks = run_duty(&duty, (double[]){ 0.02, 0, 0, 0 }, 2);
		uint64_t elapsed_ns = duty.updated_ns - began_ns;
		uint64_t hooks_ns = (uint64_t)(hooks.spent_seconds * OP_SECOND);

		op_budget_update(&budget, (struct op_spending){ elapsed_ns,
								elapsed_ns * 14 / 1000 + hooks_ns,
								0, hooks_ns });
		assert_true(op_budget_detail(&budget).economies < OP_ECONOMY_NO_NEW_RULES);
		duty.is_squeezed = op_budget_detail(&budget).squeezes_hooks;
		spent_seconds += 0.014 * (double)elapsed_ns / OP_SECOND + hooks.spent_seconds;
		covered_seconds += hooks.covered[OP_MEMORY_HOOKS];
	}
	assert_true(spent_seconds < 1.05 * budget.cpus * 3600);
	assert_near(covered_seconds, 3600, 0.02);
}

static void a_deferred_cost_cuts_no_stacks_and_is_paid_later(void **state)
{
	struct op_budget budget = { .cpus = 0.02, .useful_economies = OP_ECONOMY_SOME_STACKS };

	(void)state;
	op_budget_update(&budget,
			 (struct op_spending){ OP_SECOND, 5 * OP_SECOND, 0, 5 * OP_SECOND });
	for (int second = 0; second < 400; second++) {
		op_budget_update(&budget, (struct op_spending){ .elapsed_ns = OP_SECOND,
								.cpu_ns = 5 * OP_MS });
		assert_int_equal(op_budget_detail(&budget).economies, 0);
	}
	assert_near(budget.deferred_ns, OP_SECOND, 0.02);
}

static void thinning_keeps_the_totals_and_a_thread_that_has_just_got_stuck(void **state)
{
	enum { COUNT = 3000, ROUNDS = 200, STUCK = 1234 };
	OP_AUTO_FREE struct op_swept *all = op_alloc(COUNT, sizeof *all);
	struct op_swept *waits[COUNT];
	double of_one_pool = 0;

	(void)state;
	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		uint64_t total = 0, kept = 0;

		for (uint32_t i = 0; i < COUNT; i++) {
			all[i].head = (struct op_resource_head){ i % 100, .weight = CYCLE_NS,
								 .reason = i % 2 ? OP_REASON_IDLE
										 : OP_PARKED };
			all[i].age_ns = i == STUCK ? CYCLE_NS : OP_HOUR;
			waits[i] = &all[i];
		}
		op_thin_waits(waits, COUNT, 49, seed);
		for (size_t i = 0; i < COUNT; i++) {
			total += all[i].head.weight;
			kept += all[i].head.weight != 0;
			of_one_pool += all[i].head.pid == 7 ? (double)all[i].head.weight : 0;
		}
		assert_true(kept <= 20);
		assert_int_equal(all[STUCK].head.weight, CYCLE_NS);
		assert_near((double)total, COUNT * (double)CYCLE_NS, 0.15);
	}
	assert_near(of_one_pool / ROUNDS, 30.0 * CYCLE_NS, 0.35);
}

static void a_map_finds_every_key_that_has_not_been_removed(void **state)
{
	struct op_map map = { 0 };
	bool is_in[500] = { 0 };

	(void)state;
	for (uint64_t step = 0; step < 20000; step++) {
		uint64_t key = op_mix(1, step) % OP_LEN(is_in);

		if (is_in[key])
			assert_ptr_equal(op_map_remove(&map, key), &is_in[key]);
		else
			assert_null(op_map_put(&map, key, &is_in[key]));
		is_in[key] = !is_in[key];
		key = op_mix(2, step) % OP_LEN(is_in);
		assert_int_equal(op_map_get(&map, key) != NULL, is_in[key]);
	}
	free(map.slots);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dear_hooks_are_sliced_without_bias_and_come_back),
		cmocka_unit_test(a_burst_or_a_recording_without_a_budget_is_not_sliced),
		cmocka_unit_test(hooks_that_fit_their_share_come_back_after_a_squeeze),
		cmocka_unit_test(the_hooks_are_squeezed_where_there_is_no_stack_to_cut),
		cmocka_unit_test(the_hooks_give_way_before_a_stack_is_cut),
		cmocka_unit_test(a_deferred_cost_cuts_no_stacks_and_is_paid_later),
		cmocka_unit_test(thinning_keeps_the_totals_and_a_thread_that_has_just_got_stuck),
		cmocka_unit_test(a_map_finds_every_key_that_has_not_been_removed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
