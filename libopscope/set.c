/* Counter sets. The kernel's counts only ever rise, so a reset remembers where they stood. */
#include "libopscope/internal.h"

#include <errno.h>

struct opscope_set {
	pthread_mutex_t lock;
	struct own_counters own;
	struct op_plan plan;
	struct op_count *base;
	bool is_plain; /* each readout is the event of the same number */
};

static struct op_error *open_set(opscope_set *set, const char *events)
{
	struct op_plan *plan = &set->plan;

	OP_TRY(own_make_plan(plan, events));
	set->is_plain = plan->readouts.len == plan->events.len;
	OP_EACH (readout, plan->readouts) {
		if (readout->problem)
			return op_remedy(op_fail_as(ENODEV, "cannot count %s: %s", readout->name,
						    readout->problem),
					 "ophelp lists the events that work here");
		set->is_plain = set->is_plain && readout->formula.len == 1 &&
				readout->formula.at->index == readout - plan->readouts.at &&
				plan->events.at[readout->formula.at->index].scale == 0;
	}
	set->base = op_alloc(plan->events.len, sizeof *set->base);
	OP_TRY(own_counters_open(&set->own, plan));
	own_counters_read(&set->own, set->base);
	return NULL;
}

int opscope_open(const char *events, opscope_set **out)
{
	if (!events || !out)
		return own_missing(events ? "the place for the set" : "the list of events");
	opscope_set *set = OP_NEW(opscope_set);

	pthread_mutex_init(&set->lock, NULL);
	struct op_error *err = open_set(set, events);

	*out = err ? NULL : set;
	if (err)
		opscope_close(set);
	return own_result(err);
}

void opscope_close(opscope_set *set)
{
	if (!set)
		return;
	own_counters_close(&set->own);
	op_plan_deinit(&set->plan);
	free(set->base);
	free(set);
}

int opscope_size(const opscope_set *set)
{
	return set ? (int)set->plan.readouts.len : own_missing("the set");
}

const char *opscope_name(const opscope_set *set, int index)
{
	return index >= 0 && index < opscope_size(set) ? set->plan.readouts.at[index].name : NULL;
}

enum { ADDS = 1, RESETS = 2 };

static struct op_error *give_values(const opscope_set *set, const struct op_count *counts,
				    uint64_t *values, unsigned how)
{
	for (size_t i = 0; i < set->plan.readouts.len; i++) {
		const struct op_readout *readout = &set->plan.readouts.at[i];
		uint64_t before = how & ADDS ? values[i] : 0;

		if (set->is_plain && i < set->plan.events.len &&
		    counts[i].running_ns == counts[i].enabled_ns) {
			values[i] = before + counts[i].value;
			continue;
		}
		struct op_value value = op_readout_value(&set->plan, readout, counts, 0);

		if (value.problem)
			return op_remedy(op_fail_as(EAGAIN, "%s is not counted: %s", readout->name,
						    value.problem),
					 "count for longer, or fewer events");
		values[i] = before + whole_value(value);
	}
	return NULL;
}

/* With the lock held. */
static inline struct op_error *take_reading(opscope_set *set, uint64_t *values, unsigned how)
{
	struct op_count now[OP_MOST_COUNTED], since[OP_MOST_COUNTED];

	if (!own_counters_read(&set->own, now))
		return op_fail_errno("cannot read the counters");
	for (size_t i = 0; i < set->plan.events.len; i++)
		since[i] = op_count_since(now[i], set->base[i]);
	if (values)
		OP_TRY(give_values(set, since, values, how));
	if (how & RESETS)
		memcpy(set->base, now, set->plan.events.len * sizeof *now);
	return NULL;
}

static inline int locked_reading(opscope_set *set, uint64_t *values, unsigned how)
{
	if (!set)
		return own_missing("the set");
	if (set->own.forks !=
	    own_forks) /* another of the parent's threads may have held the lock */
		return own_result(
			op_remedy(op_fail_as(ESRCH, "the set counts the parent of this process"),
				  "open another"));
	pthread_mutex_lock(&set->lock);
	struct op_error *err = take_reading(set, values, how);

	pthread_mutex_unlock(&set->lock);
	return err ? own_result(err) : 0;
}

int opscope_read(opscope_set *set, uint64_t *values)
{
	return values ? locked_reading(set, values, 0) : own_missing("the place for the values");
}

int opscope_accumulate(opscope_set *set, uint64_t *values)
{
	return values ? locked_reading(set, values, ADDS | RESETS)
		      : own_missing("the place for the values");
}

int opscope_reset(opscope_set *set)
{
	return locked_reading(set, NULL, RESETS);
}

int opscope_start(opscope_set *set)
{
	int code = opscope_reset(set);

	if (!code)
		op_counters_enable(&set->own.counters, true);
	return code;
}

int opscope_stop(opscope_set *set, uint64_t *values)
{
	if (set && set->own.forks == own_forks)
		op_counters_enable(&set->own.counters, false);
	return locked_reading(set, values, 0);
}
