#include "librecord/budget.h"

#include "librecord/resource/duty.h"
#include "libutil/clock.h"

/* These are amounts of debt, in seconds of the budget. */
#define MILD_STEPS 2 /* The first economies take nothing from a sample, so they come early. */
#define MILD_STEP_DEBT 10.0
/* The hooks are squeezed from the first of these until the debt is back at the second. */
#define SQUEEZE_DEBT 30.0
#define RELEASE_DEBT 25.0
#define ALLOWANCE_DEBT 45.0 /* A burst may run up this much before any stack is cut. */
#define STEP_DEBT 2.0	    /* Each later step takes this much more. */
#define HYSTERESIS_DEBT 1.0 /* A step is taken back this far below the debt that brought it. */
/* Debt beyond that of the last step is forgiven, so that detail returns soon after an overload. */
#define MOST_FURTHER_DEBT 4.0
/*
 * The daemon saves up to this many seconds of unused allowance, so that a later burst, such as a
 * build, costs no detail.
 */
#define MOST_CREDIT 300.0

#define HIGH_MEMORY 0.9 /* These two are shares of the limit. */
#define LOW_MEMORY 0.75
#define MEMORY_STEP_NS (2 * OP_SECOND) /* Each remedy has this long to work before the next. */
/* Between the two shares, a step is taken back after this long. */
#define MEMORY_RECOVERY_NS (30 * OP_SECOND)
#define DROP_INTERVAL_NS OP_MINUTE
#define MOST_DROP_DOUBLINGS 6

static unsigned stack_and_copy_steps(const struct op_budget *budget)
{
	return (unsigned)__builtin_popcount(budget->useful_economies & (OP_ECONOMY_LOWER_RATE - 1));
}

static double debt_for(unsigned steps)
{
	return steps <= MILD_STEPS ? MILD_STEP_DEBT * steps
				   : ALLOWANCE_DEBT + STEP_DEBT * (steps - MILD_STEPS - 1);
}

/*
 * One step is taken at a time, and only while the cost is still above the budget. So a single
 * burst, however large, gives up little.
 */
static void follow_cpu(struct op_budget *budget, struct op_spending spending)
{
	unsigned most_steps = stack_and_copy_steps(budget) + budget->most_halvings;
	double last_step_debt = OP_MAX(debt_for(most_steps), SQUEEZE_DEBT);
	double share = OP_DEFERRED_SHARE * (budget->squeezes_hooks ? OP_SQUEEZE : 1);
	double due_ns = OP_MIN(budget->deferred_ns + (double)spending.deferrable_ns,
			       share * budget->cpus * (double)spending.elapsed_ns);
	double cpu_ns = (double)spending.cpu_ns - (double)spending.deferrable_ns + due_ns;
	double excess = (cpu_ns / budget->cpus - (double)spending.elapsed_ns) / OP_SECOND;

	budget->deferred_ns += (double)spending.deferrable_ns - due_ns;
	budget->debt_seconds = OP_MAX(budget->debt_seconds + excess, -MOST_CREDIT);
	budget->debt_seconds = OP_MIN(budget->debt_seconds, last_step_debt + MOST_FURTHER_DEBT);
	budget->squeezes_hooks =
		budget->debt_seconds > (budget->squeezes_hooks ? RELEASE_DEBT : SQUEEZE_DEBT);
	if (excess > 0 && budget->cpu_steps < most_steps &&
	    budget->debt_seconds > debt_for(budget->cpu_steps + 1))
		budget->cpu_steps++;
	else if (budget->cpu_steps &&
		 budget->debt_seconds < debt_for(budget->cpu_steps) - HYSTERESIS_DEBT)
		budget->cpu_steps--;
}

static bool follow_memory(struct op_budget *budget, struct op_spending spending)
{
	double share = (double)spending.bytes / (double)budget->bytes;

	budget->next_drop_ns -= OP_MIN(budget->next_drop_ns, spending.elapsed_ns);
	budget->short_of_memory_ns =
		share > HIGH_MEMORY ? budget->short_of_memory_ns + spending.elapsed_ns : 0;
	budget->enough_memory_ns =
		share > HIGH_MEMORY ? 0 : budget->enough_memory_ns + spending.elapsed_ns;
	if (share <= HIGH_MEMORY) {
		budget->futile_drops = 0;
		budget->next_drop_ns = OP_MIN(budget->next_drop_ns, DROP_INTERVAL_NS);
	}
	if (budget->memory_steps &&
	    (share < LOW_MEMORY || budget->enough_memory_ns >= MEMORY_RECOVERY_NS)) {
		budget->memory_steps--;
		budget->enough_memory_ns = 0;
	}
	if (budget->short_of_memory_ns < MEMORY_STEP_NS)
		return false;
	budget->short_of_memory_ns = 0;
	if (budget->next_drop_ns) {
		budget->memory_steps += budget->memory_steps < stack_and_copy_steps(budget);
		return false;
	}
	budget->next_drop_ns = DROP_INTERVAL_NS << budget->futile_drops;
	budget->futile_drops += budget->futile_drops < MOST_DROP_DOUBLINGS;
	return true;
}

bool op_budget_update(struct op_budget *budget, struct op_spending spending)
{
	if (budget->cpus > 0)
		follow_cpu(budget, spending);
	return budget->bytes && follow_memory(budget, spending);
}

struct op_detail op_budget_detail(const struct op_budget *budget)
{
	unsigned steps = OP_MAX(budget->cpu_steps, budget->memory_steps);
	uint32_t economies = 0;

	for (uint32_t economy = 1; steps && economy < OP_ECONOMY_LOWER_RATE; economy *= 2) {
		economies |= budget->useful_economies & economy;
		steps -= !!(budget->useful_economies & economy);
	}
	return (struct op_detail){ economies | (steps ? OP_ECONOMY_LOWER_RATE : 0), steps,
				   budget->squeezes_hooks };
}

/* Measuring has a cost too, so it is done less often while there is no debt to speak of. */
uint64_t op_budget_interval_ns(const struct op_budget *budget)
{
	bool is_calm = budget->debt_seconds < HYSTERESIS_DEBT && !budget->cpu_steps &&
		       !budget->memory_steps && !budget->short_of_memory_ns &&
		       !budget->next_drop_ns;

	return is_calm ? 3 * OP_SECOND : OP_SECOND;
}
