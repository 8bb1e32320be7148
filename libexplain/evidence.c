#include "libexplain/evidence.h"

#include "libutil/clock.h"
#include "libutil/text.h"

#define SHORT_SHARE 0.5 /* A step is short if it has less than this share of the usual length. */
#define LEAST_BASELINE_STEPS 8

void op_evidence_deinit(struct op_evidence *evidence)
{
	OP_EACH (series, evidence->series)
		free(series->values.at);
	free(evidence->steps.at);
	free(evidence->actors.at);
	free(evidence->series.at);
	free(evidence->changes.at);
	free(evidence->actor_index.slots);
	free(evidence->series_index.slots);
	op_strings_deinit(&evidence->strings);
	*evidence = (struct op_evidence){ 0 };
}

uint32_t op_evidence_actor(struct op_evidence *evidence, struct op_actor actor)
{
	const char **texts[] = { &actor.name,	&actor.job,  &actor.user,
				 &actor.cgroup, &actor.unit, &actor.container };

	for (size_t i = 0; i < OP_LEN(texts); i++)
		*texts[i] = *texts[i] ? op_strings_add(&evidence->strings, *texts[i]) : NULL;
	uint32_t number = OP_INTERN(evidence->actor_index, evidence->actors, &actor,
				    offsetof(struct op_actor, unit));
	struct op_actor *known = &evidence->actors.at[number];

	known->pid = known->pid == actor.pid ? actor.pid : 0;
	known->since_wall_ns = OP_MIN(known->since_wall_ns, actor.since_wall_ns);
	known->is_selected |= actor.is_selected;
	return number;
}

struct op_series *op_evidence_find(const struct op_evidence *evidence, enum op_measure measure,
				   uint32_t actor, const char *name)
{
	struct op_series key = { name, measure, .actor = actor };
	uint32_t number = OP_LOOK_UP(evidence->series_index, evidence->series, &key,
				     offsetof(struct op_series, capacity));

	return number < evidence->series.len ? &evidence->series.at[number] : NULL;
}

static void put(struct op_series *series, size_t step, double value)
{
	OP_EXTEND(series->values, step + 1);
	float *at = &series->values.at[step];

	*at = op_is_level(series->measure) ? OP_MAX(*at, (float)value) : *at + (float)value;
}

struct op_series *op_evidence_add(struct op_evidence *evidence, struct op_series key, uint32_t step,
				  double value)
{
	key.name = key.name ? op_strings_add(&evidence->strings, key.name) : NULL;
	uint32_t number = OP_INTERN(evidence->series_index, evidence->series, &key,
				    offsetof(struct op_series, capacity));

	put(&evidence->series.at[number], step, value);
	return &evidence->series.at[number];
}

static int shortest_first(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_step *)a)->seconds,
			  ((const struct op_step *)b)->seconds);
}

void op_evidence_even_out(struct op_evidence *evidence)
{
	size_t count = evidence->steps.len, kept = 0;

	if (!count)
		return;
	OP_AUTO_FREE struct op_step *sorted = op_memdup(evidence->steps.at, count * sizeof *sorted);
	OP_AUTO_FREE size_t *moved = op_alloc(count, sizeof *moved);

	qsort(sorted, count, sizeof *sorted, shortest_first);
	double least = OP_MIN(SHORT_SHARE * sorted[count * 3 / 4].seconds, 30);

	for (size_t i = 0; i < count; i++) {
		struct op_step step = evidence->steps.at[i];
		struct op_step *last = kept ? &evidence->steps.at[kept - 1] : NULL;

		if (step.seconds > 0 && last && OP_MIN(step.seconds, last->seconds) < least &&
		    op_distance(last->until_wall_ns, step.from_wall_ns) < OP_SECOND) {
			last->until_wall_ns = step.until_wall_ns;
			last->seconds += step.seconds;
		} else if (step.seconds > 0) {
			evidence->steps.at[kept++] = step;
		}
		moved[i] = step.seconds > 0 ? kept - 1 : SIZE_MAX;
	}
	evidence->steps.len = kept;
	OP_EACH (series, evidence->series) {
		struct op_series old = *series;

		memset(&series->values, 0, sizeof series->values);
		for (size_t i = OP_MIN(old.values.len, count); i--;)
			if (moved[i] != SIZE_MAX)
				put(series, moved[i], old.values.at[i]);
		free(old.values.at);
	}
}

double op_seconds_in(const struct op_evidence *evidence, struct op_steps steps)
{
	double seconds = 0;

	for (size_t i = steps.first; i < steps.end; i++)
		seconds += evidence->steps.at[i].seconds;
	return seconds;
}

double op_rate_in(const struct op_evidence *evidence, const struct op_series *series,
		  struct op_steps steps)
{
	double sum = 0;

	for (size_t i = steps.first; i < steps.end; i++)
		sum += op_value_at(series, i);
	return sum > 0 ? sum / op_seconds_in(evidence, steps) : 0;
}

uint32_t op_first_step_of(const struct op_evidence *evidence, uint32_t actor)
{
	uint64_t since_ns = actor == OP_MACHINE ? 0 : evidence->actors.at[actor].since_wall_ns;

	return since_ns ? (uint32_t)OP_COUNT_UP_TO(evidence->steps, since_ns - 1) : 0;
}

/* The step just before may hold the start of the change, so it is left out. */
struct op_steps op_steps_before(const struct op_evidence *evidence, uint32_t actor,
				struct op_steps steps)
{
	uint32_t end = steps.first - (steps.first > 2), born = op_first_step_of(evidence, actor);
	uint32_t first = end - OP_MIN(end, OP_MAX(steps.end - steps.first, LEAST_BASELINE_STEPS));

	return (struct op_steps){ born + OP_SETTLING_STEPS <= steps.first ? OP_MAX(first, born)
									  : first,
				  end };
}

bool op_change_is_about(const struct op_change *change, const struct op_actor *actor)
{
	OP_AUTO_FREE char *process = op_format("%s (PID ", op_actor_name(actor));
	const char *text = change->text, *place = actor->container ? actor->container : actor->unit;
	char *rest;

	if (change->type == OP_CHANGE_RESTART)
		return actor->unit && op_starts_with(text, actor->unit) &&
		       text[strlen(actor->unit)] == ' ';
	if (change->type == OP_CHANGE_OOM_KILL && strstr(text, "ended "))
		text = strstr(text, "ended ") + strlen("ended ");
	if (!op_starts_with(text, process))
		return false;
	unsigned long pid = strtoul(text + strlen(process), &rest, 10);
	OP_AUTO_FREE char *ending = op_format(", in %s)", place ? place : "");

	return actor->pid ? pid == actor->pid : *rest == ')' || op_starts_with(rest, ending);
}
