/* Evaluates the readouts of plan.h, and prints their formulas. */
#include "libpmu/counting/plan.h"

static long double apply(enum op_step_kind kind, long double left, long double right)
{
	switch (kind) {
	case OP_STEP_ADD:
		return left + right;
	case OP_STEP_SUBTRACT:
		return left - right;
	case OP_STEP_MULTIPLY:
		return left * right;
	default:
		return right != 0 ? left / right : __builtin_nanl("");
	}
}

/* Returns the scaled count, and records in `value` any problem and the share of time counted. */
static long double take_count(struct op_count count, double scale, struct op_value *value)
{
	if (count.state == OP_COUNT_ABSENT)
		value->problem = "it is not counted on these CPUs";
	else if (count.state == OP_COUNT_UNREAD)
		value->problem = "the kernel would not give its count";
	else if (count.enabled_ns && !count.running_ns)
		value->problem = "it never had its turn on a counter";
	if (count.running_ns < count.enabled_ns)
		value->share =
			OP_MIN(value->share, (double)count.running_ns / (double)count.enabled_ns);
	return (long double)op_count_scaled(count) * (scale != 0 ? scale : 1);
}

struct op_value op_readout_value(const struct op_plan *plan, const struct op_readout *readout,
				 const struct op_count *counts, double seconds)
{
	struct op_value value = { .share = 1, .problem = readout->problem };
	long double stack[OP_MOST_STEPS + 1];
	size_t depth = 0;

	for (size_t i = 0; i < readout->formula.len && !value.problem; i++) {
		const struct op_step *step = &readout->formula.at[i];

		if (step->kind == OP_STEP_EVENT)
			stack[depth++] = take_count(counts[step->index],
						    plan->events.at[step->index].scale, &value);
		else if (step->kind == OP_STEP_NUMBER || step->kind == OP_STEP_SECONDS)
			stack[depth++] = step->kind == OP_STEP_NUMBER ? step->number : seconds;
		else if (depth >= 2 && --depth)
			stack[depth - 1] = apply(step->kind, stack[depth - 1], stack[depth]);
	}
	if (!value.problem && depth && !__builtin_isfinite((double)stack[0]))
		value.problem = "it divides by zero";
	if (value.problem || !depth)
		return (struct op_value){ .problem = value.problem };
	value.number = stack[0];
	return value;
}

/* Returns a step's precedence. An operand has the highest. */
static int precedence_of(enum op_step_kind kind)
{
	return kind == OP_STEP_ADD || kind == OP_STEP_SUBTRACT	    ? 1
	       : kind == OP_STEP_MULTIPLY || kind == OP_STEP_DIVIDE ? 2
								    : 3;
}

static char *operand_of(const struct op_plan *plan, const struct op_event *event)
{
	OP_AUTO_FREE char *label = op_readout_label(
		event->name, event->unit_mask,
		event->attr.exclude_user			       ? OP_MODE_KERNEL
		: event->attr.exclude_kernel && plan->may_count_kernel ? OP_MODE_USER
								       : OP_MODE_BOTH);

	return op_format(strchr(label, '/') ? "[%s]" : "%s", label);
}

/*
 * Returns the text of the subexpression that ends before `*end`, and moves `*end` to its start. The
 * text is in parentheses if its precedence is below `least_precedence`.
 */
static char *text_before(const struct op_plan *plan, const struct op_step **end,
			 int least_precedence)
{
	const struct op_step *step = --*end;
	int precedence = precedence_of(step->kind);

	if (step->kind == OP_STEP_EVENT)
		return operand_of(plan, &plan->events.at[step->index]);
	if (precedence == 3)
		return step->kind == OP_STEP_NUMBER ? op_format("%.15g", step->number)
						    : op_strdup("seconds");
	OP_AUTO_FREE char *right = text_before(
		plan, end,
		precedence + (step->kind == OP_STEP_SUBTRACT || step->kind == OP_STEP_DIVIDE));
	OP_AUTO_FREE char *left = text_before(plan, end, precedence);

	return op_format(precedence < least_precedence ? "(%s %c %s)" : "%s %c %s", left,
			 step->kind, right);
}

char *op_formula_text(const struct op_plan *plan, const struct op_formula *formula)
{
	const struct op_step *end = formula->at + formula->len;

	return text_before(plan, &end, 0);
}

char *op_readout_label(const char *name, uint64_t unit_mask, enum op_mode mode)
{
	static const char *const suffixes[] = { "", ":u", ":k", "" };

	return unit_mask ? op_format("%s:%#" PRIx64 "%s", name, unit_mask, suffixes[mode])
			 : op_format("%s%s", name, suffixes[mode]);
}
