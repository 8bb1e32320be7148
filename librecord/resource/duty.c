#include "librecord/resource/duty.h"

#include "libutil/clock.h"

#define MOST_DEBT 200.0 /* A burst may spend this many seconds of the budget in advance. */
#define AIM 0.8 /* The slices are cut to this share of the budget, so that the debt falls. */
#define MOST_HALVINGS 7
#define LEAST_SLICE_NS (20 * OP_MS)
/* Wakers are noted while the switches cost less than this share of each CPU. */
#define CHEAP_SWITCHES 0.001

void op_duty_begin(struct op_duty *duty, uint64_t now_ns, const uint64_t spent_ns[OP_HOOK_GROUPS])
{
	duty->updated_ns = now_ns;
	duty->is_limited = false;
	for (size_t i = 0; i < OP_HOOK_GROUPS; i++)
		duty->groups[i] = (struct op_group_duty){ OP_FULL_TIME, .spent_ns = spent_ns[i] };
}

static void measure(struct op_duty *duty, uint64_t now_ns, const uint64_t spent_ns[OP_HOOK_GROUPS])
{
	double elapsed_ns = (double)(now_ns - duty->updated_ns), sum_ns = 0;

	if (now_ns - duty->updated_ns < LEAST_SLICE_NS / 2)
		return;
	for (size_t i = 0; i < OP_HOOK_GROUPS; i++) {
		struct op_group_duty *group = &duty->groups[i];

		sum_ns += (double)(spent_ns[i] - group->spent_ns);
		if (group->scale)
			group->cpus = (double)(spent_ns[i] - group->spent_ns) / elapsed_ns;
		group->spent_ns = spent_ns[i];
	}
	duty->updated_ns = now_ns;
	if (duty->cpus > 0)
		duty->debt_seconds += (sum_ns / duty->cpus - elapsed_ns) / OP_SECOND;
	duty->is_limited |= duty->debt_seconds > MOST_DEBT;
	duty->debt_seconds = OP_MIN(OP_MAX(duty->debt_seconds, 0), MOST_DEBT);
}

static double cost_of(const struct op_group_duty *group)
{
	return group->cpus / (1U << group->halvings);
}

static double total_cost(const struct op_duty *duty)
{
	double sum = 0;

	for (size_t i = 0; i < OP_WAKER_HOOKS; i++)
		sum += cost_of(&duty->groups[i]);
	return sum;
}

/* Halves the slice of whichever group costs most, until all fit. */
static void plan(struct op_duty *duty)
{
	double cpus = duty->cpus * (duty->is_squeezed ? OP_SQUEEZE : 1);
	bool is_any_cut = false;

	for (size_t i = 0; i < OP_WAKER_HOOKS; i++)
		duty->groups[i].halvings = 0;
	/* The margin of AIM is for paying off a debt, so hooks that owe nothing need only fit. */
	if (!duty->debt_seconds && total_cost(duty) <= duty->cpus)
		duty->is_limited = false;
	while (duty->is_limited || duty->is_squeezed) {
		struct op_group_duty *dearest = duty->groups;

		for (size_t i = 0; i < OP_WAKER_HOOKS; i++) {
			if (cost_of(&duty->groups[i]) > cost_of(dearest))
				dearest = &duty->groups[i];
		}
		if (total_cost(duty) <= AIM * cpus || dearest->halvings == MOST_HALVINGS ||
		    duty->cycle_ns >> (dearest->halvings + 1) < LEAST_SLICE_NS)
			break;
		dearest->halvings++;
		is_any_cut = true;
	}
	duty->is_limited = is_any_cut;
}

/* Returns when the group needs attention next. A slice stands for all the time since the last. */
static uint64_t schedule(const struct op_duty *duty, struct op_group_duty *group, uint64_t now_ns,
			 uint64_t cycle_end_ns)
{
	if (group->scale && now_ns < group->slice_end_ns)
		return group->slice_end_ns;
	if (group->scale && !group->halvings) {
		group->scale = OP_FULL_TIME;
		return cycle_end_ns;
	}
	uint64_t slice_ns = duty->cycle_ns >> group->halvings, left_ns = cycle_end_ns - now_ns;

	if (group->scale)
		group->detached_ns = now_ns;
	group->scale = 0;
	if (left_ns > slice_ns)
		return cycle_end_ns - slice_ns;
	if (left_ns < LEAST_SLICE_NS / 2)
		return cycle_end_ns;
	group->scale =
		(uint32_t)OP_MIN(OP_FULL_TIME * (cycle_end_ns - group->detached_ns) / left_ns,
				 OP_FULL_TIME << (MOST_HALVINGS + 1));
	return group->slice_end_ns = cycle_end_ns;
}

uint64_t op_duty_update(struct op_duty *duty, uint64_t now_ns, uint64_t cycle_end_ns,
			const uint64_t spent_ns[OP_HOOK_GROUPS])
{
	const struct op_group_duty *switches = &duty->groups[OP_SWITCH_HOOKS];
	struct op_group_duty *wakers = &duty->groups[OP_WAKER_HOOKS];
	uint64_t next_ns = now_ns + OP_SECOND;

	measure(duty, now_ns, spent_ns);
	plan(duty);
	for (size_t i = 0; i < OP_WAKER_HOOKS; i++) {
		uint64_t due_ns = schedule(duty, &duty->groups[i], now_ns, cycle_end_ns);

		next_ns = OP_MIN(next_ns, due_ns);
	}
	/* The margin keeps it from coming and going at every update. */
	bool are_cheap =
		switches->cpus < CHEAP_SWITCHES * duty->cpu_count * (wakers->scale ? 1 : 0.5);

	wakers->scale = are_cheap && !duty->is_limited ? OP_FULL_TIME : 0;
	return next_ns;
}
