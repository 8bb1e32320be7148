#include "libexplain/descent.h"

#include <math.h>

#define MOST 0.6       /* A function explains a rise if it has this share of it. */
#define LEAST_SEEN 0.4 /* The stacks must show this share of the rise that was measured. */
#define LEAST_Z 3.5
#define MOST_CUT 0.2 /* The usual stacks that are cut may amount to this share of the rise. */

/* What the stacks that pass through one function add up to. */
struct sums {
	double rates[OP_SIDES], samples[OP_SIDES];
	double own_rise; /* That of the stacks in which no frame of its rank lies further in. */
	double height;	 /* Its distance from the leaf in the episode, times the rate. */
	const struct op_descent_stack *last;
};

void op_descent_add_frame(struct op_descent *descent, struct op_descent_function function)
{
	uint32_t number = OP_INTERN(descent->function_index, descent->functions, &function,
				    sizeof function.name);

	OP_PUSH(descent->frames, number);
	descent->stacks.at[descent->stacks.len - 1].count++;
}

void op_descent_deinit(struct op_descent *descent)
{
	free(descent->functions.at);
	free(descent->frames.at);
	free(descent->stacks.at);
	free(descent->function_index.slots);
}

static double rate_of(const struct op_descent *descent, const struct op_descent_stack *stack)
{
	return descent->seconds[stack->side] > 0 ? stack->amount / descent->seconds[stack->side]
						 : 0;
}

static double rise_of(const struct sums *sums)
{
	return sums->rates[OP_DURING] - sums->rates[OP_USUALLY];
}

static void add_stack(const struct op_descent *descent, const struct op_descent_stack *stack,
		      uint32_t most_frames, struct sums *all)
{
	double rate = rate_of(descent, stack);
	int inner_rank = -1;

	for (uint32_t i = 0; i < OP_MIN(stack->count, most_frames); i++) {
		uint32_t number = descent->frames.at[stack->first + i];
		int rank = (int)descent->functions.at[number].rank;
		struct sums *sums = &all[number];

		if (rank > inner_rank)
			sums->own_rise += stack->side == OP_DURING ? rate : -rate;
		inner_rank = OP_MAX(inner_rank, rank);
		if (sums->last == stack)
			continue;
		sums->last = stack;
		sums->rates[stack->side] += rate;
		sums->samples[stack->side] += stack->samples;
		sums->height += stack->side == OP_DURING ? rate * i : 0;
	}
}

/* Tests whether the samples could have fallen so on the two sides by chance. */
static bool is_significant(const struct sums *sums)
{
	double all = sums->samples[OP_USUALLY] + sums->samples[OP_DURING];

	if (all <= 0 || sums->samples[OP_USUALLY] <= 0)
		return all <= 0 || all >= LEAST_Z * LEAST_Z;
	/* The sampling rate may have changed, so the error is that of each side's own count. */
	double variance = 0;

	for (int side = 0; side < OP_SIDES; side++)
		variance += sums->rates[side] * sums->rates[side] / fmax(sums->samples[side], 1);
	return rise_of(sums) >= LEAST_Z * sqrt(variance);
}

static double height_of(const struct sums *sums)
{
	return sums->height / sums->rates[OP_DURING];
}

/*
 * Chooses among the functions that explain the rise. One that usually does much less than its
 * callee is the one that changed, and otherwise the callee is more exact.
 */
static uint32_t choose(const struct op_descent *descent, const struct sums *all,
		       const bool *explains, double rise)
{
	enum op_code_rank rank = OP_CODE_KERNEL;
	uint32_t best = UINT32_MAX;
	double least = INFINITY;

	for (uint32_t i = 0; i < descent->functions.len; i++)
		if (explains[i])
			rank = OP_MAX(rank, descent->functions.at[i].rank);
	for (uint32_t i = 0; i < descent->functions.len; i++)
		if (explains[i] && descent->functions.at[i].rank == rank &&
		    descent->functions.at[i].name)
			least = fmin(least, all[i].rates[OP_USUALLY]);
	for (uint32_t i = 0; i < descent->functions.len; i++)
		if (explains[i] && descent->functions.at[i].rank == rank &&
		    descent->functions.at[i].name &&
		    all[i].rates[OP_USUALLY] <= 1.25 * least + 0.03 * rise &&
		    (best == UINT32_MAX || height_of(&all[i]) < height_of(&all[best])))
			best = i;
	return best;
}

/* Everything runs under these, so they explain only what they do themselves. */
static bool is_entry(const char *name)
{
	static const char *const entries[] = {
		"_start",	 "main",	  "<module>",
		"start_thread",	 "clone3",	  "clone",
		"kthread",	 "ret_from_fork", "ret_from_fork_asm",
		"worker_thread", "runtime.main",  "runtime.goexit",
		"main.main",	 "<main>",	  "{main}"
	};
	static const char *const prefixes[] = { "__libc_start", "entry_SYSCALL", "do_syscall",
						"x64_sys_call", "asm_",		 "el0",
						"do_el0",	"invoke_syscall" };

	for (size_t i = 0; i < OP_LEN(entries); i++)
		if (!strcmp(name, entries[i]))
			return true;
	for (size_t i = 0; i < OP_LEN(prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

/*
 * Extends the path outwards if `step` is 1, or inwards if it is -1, for as long as most of the
 * function's amount in the episode agrees on the next frame.
 */
static void extend_path(const struct op_descent *descent, uint32_t function, int step,
			struct op_whereabouts *found)
{
	/* For each stack, the position that the path has reached in it, or -1 if it has left it. */
	OP_AUTO_FREE int *at = op_alloc(descent->stacks.len, sizeof *at);
	OP_AUTO_FREE double *votes = op_alloc(descent->functions.len, sizeof *votes);
	double whole = 0;

	for (size_t i = 0; i < descent->stacks.len; i++) {
		const struct op_descent_stack *stack = &descent->stacks.at[i];

		at[i] = -1;
		for (int frame = 0; stack->side == OP_DURING && frame < (int)stack->count; frame++)
			if (descent->frames.at[stack->first + (uint32_t)frame] == function &&
			    (step > 0 || at[i] < 0))
				at[i] = frame;
		whole += at[i] < 0 ? 0 : stack->amount;
	}
	for (;;) {
		uint32_t best = 0;

		memset(votes, 0, descent->functions.len * sizeof *votes);
		for (size_t i = 0; i < descent->stacks.len; i++) {
			const struct op_descent_stack *stack = &descent->stacks.at[i];

			at[i] = at[i] < 0 || at[i] + step >= (int)stack->count ? -1 : at[i] + step;
			if (at[i] < 0)
				continue;
			uint32_t next = descent->frames.at[stack->first + (uint32_t)at[i]];

			votes[next] += stack->amount;
			best = votes[next] > votes[best] ? next : best;
		}
		if (votes[best] <= MOST * whole)
			return;
		OP_PUSH(found->path, descent->functions.at[best].name);
		for (size_t i = 0; i < descent->stacks.len; i++)
			if (at[i] >= 0 &&
			    descent->frames.at[descent->stacks.at[i].first + (uint32_t)at[i]] !=
				    best)
				at[i] = -1;
	}
}

static void find_path(const struct op_descent *descent, uint32_t function,
		      struct op_whereabouts *found)
{
	extend_path(descent, function, 1, found);
	for (size_t i = 0, count = found->path.len; i < count / 2; i++) {
		const char *outer = found->path.at[count - 1 - i];

		found->path.at[count - 1 - i] = found->path.at[i];
		found->path.at[i] = outer;
	}
	found->function_at = found->path.len;
	OP_PUSH(found->path, found->function);
	extend_path(descent, function, -1, found);
}

struct op_whereabouts op_descend(const struct op_descent *descent)
{
	OP_AUTO_FREE struct sums *all = op_alloc(descent->functions.len + 1, sizeof *all);
	OP_AUTO_FREE bool *explains = op_alloc(descent->functions.len + 1, sizeof *explains);
	struct op_whereabouts found = { .end = OP_TOO_FEW_SAMPLES };
	struct sums whole = { 0 };
	bool is_unnamed = false;
	double usually_cut = 0;

	OP_EACH (stack, descent->stacks) {
		usually_cut +=
			stack->side == OP_USUALLY && stack->is_cut ? rate_of(descent, stack) : 0;
		whole.rates[stack->side] += rate_of(descent, stack);
		whole.samples[stack->side] += stack->samples;
	}
	double rise = rise_of(&whole);

	/* Callers that the usual stacks lack would seem to be new, so then only leaves are
	 * compared. */
	OP_EACH (stack, descent->stacks)
		add_stack(descent, stack,
			  usually_cut > MOST_CUT * fmax(rise, descent->measured_rise) ? 1
										      : UINT32_MAX,
			  all);
	/* Where time has only moved between functions, the whole has not risen. */
	for (size_t i = 0; i < descent->functions.len; i++)
		rise = fmax(rise, rise_of(&all[i]));
	if (rise <= 0 || rise < LEAST_SEEN * descent->measured_rise)
		return found;
	/* Stacks that are cut, or of several kinds of thread, have no root in common. */
	if (rise_of(&whole) >= MOST * rise && is_significant(&whole))
		found.end = OP_SPREAD_OUT;
	for (size_t i = 0; i < descent->functions.len; i++) {
		const char *name = descent->functions.at[i].name;
		bool has_most = rise_of(&all[i]) >= MOST * rise;

		found.end = has_most && is_significant(&all[i]) ? OP_SPREAD_OUT : found.end;
		explains[i] = has_most && is_significant(&all[i]) &&
			      ((name && !is_entry(name)) || all[i].own_rise >= rise / 2);
		is_unnamed |= explains[i] && !name;
	}
	uint32_t best = choose(descent, all, explains, rise);

	if (best == UINT32_MAX) {
		found.end = is_unnamed ? OP_UNNAMED_CODE : found.end;
		return found;
	}
	found = (struct op_whereabouts){ OP_FUNCTION_FOUND, descent->functions.at[best].name,
					 descent->functions.at[best].rank,
					 .share = fmin(rise_of(&all[best]) / rise, 1) };
	find_path(descent, best, &found);
	return found;
}
