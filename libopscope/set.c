/* Counter sets. The kernel's counts only ever rise, so a reset remembers where they stood. */
#include "libopscope/internal.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

struct opscope_set {
	pthread_mutex_t lock;
	struct own_counters own;
	struct op_plan plan;
	struct op_count *base;
	bool is_plain;	  /* each readout is the event of the same number */
	int single_group; /* for `read_single_group`, or -1 */
};

#define NO_SET "the set is NULL"
#define NO_ROOM "there is no room for the values; give an array with one for each event of the set"

struct opening {
	const char *events;
	opscope_set *set;
};

static struct op_error *open_set(void *context)
{
	struct opening *opening = context;
	opscope_set *set = opening->set = OP_NEW(opscope_set);
	struct op_plan *plan = &set->plan;

	pthread_mutex_init(&set->lock, NULL);
	OP_TRY(own_make_plan(plan, opening->events));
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
	set->single_group = set->is_plain && !set->own.counters.has_pages
				    ? op_counters_single_group(&set->own.counters)
				    : -1;
	return NULL;
}

int opscope_open(const char *events, opscope_set **out)
{
	if (!events || !out)
		return own_refuse(EINVAL, events ? "the place for the set is NULL"
						 : "the list of events is NULL");
	struct opening opening = { events, NULL };
	int code = own_call(open_set, &opening);

	*out = code ? NULL : opening.set;
	if (code)
		opscope_close(opening.set);
	return code;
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
	return set ? (int)set->plan.readouts.len : own_refuse(EINVAL, NO_SET);
}

const char *opscope_name(const opscope_set *set, int index)
{
	return index >= 0 && index < opscope_size(set) ? set->plan.readouts.at[index].name : NULL;
}

enum { ADDS = 1, RESETS = 2 };

/* Stores the value of every readout, or of none if it fails. */
static int give_values(const opscope_set *set, const struct op_count *counts, uint64_t *values,
		       unsigned how)
{
	const struct op_plan *plan = &set->plan;
	bool is_plain = set->is_plain;

	for (size_t i = 0; i < plan->events.len; i++) {
		is_plain = is_plain && counts[i].running_ns == counts[i].enabled_ns;
		if (counts[i].enabled_ns && !counts[i].running_ns)
			return own_refuse(EAGAIN,
					  "%s never had its turn on a counter; count for longer, "
					  "or fewer events",
					  plan->events.at[i].name);
	}
	for (size_t i = 0; i < plan->readouts.len; i++)
		values[i] = (how & ADDS ? values[i] : 0) +
			    (is_plain && i < plan->events.len
				     ? counts[i].value
				     : whole_value(op_readout_value(plan, &plan->readouts.at[i],
								    counts, 0)));
	return 0;
}

/* It allocates nothing and cannot be cancelled, so it does without the cost of `own_call`. */
static int take_reading(opscope_set *set, uint64_t *values, unsigned how)
{
	struct op_count now[OP_MOST_COUNTED], since[OP_MOST_COUNTED];

	if (!set)
		return own_refuse(EINVAL, NO_SET);
	/* Another of the parent's threads may have held the lock. */
	if (set->own.forks != own_forks)
		return own_refuse(ESRCH, "the set counts the parent of this process; open another");
	pthread_mutex_lock(&set->lock);
	int code = own_counters_read(&set->own, now)
			   ? 0
			   : own_refuse(errno ? errno : EIO, "cannot read the counters: %m");

	for (size_t i = 0; !code && i < set->plan.events.len; i++)
		since[i] = op_count_since(now[i], set->base[i]);
	if (!code && values)
		code = give_values(set, since, values, how);
	if (!code && how & RESETS)
		memcpy(set->base, now, set->plan.events.len * sizeof *now);
	pthread_mutex_unlock(&set->lock);
	return code;
}

/* The fast path of opscope_read. Returns false if the counts need scaling, or the read fails. */
static bool read_single_group(opscope_set *set, uint64_t *values)
{
	struct op_group_reading got;

	pthread_mutex_lock(&set->lock);
	bool is_whole =
		syscall(SYS_read, set->single_group, &got, sizeof got) > 0 &&
		got.enabled_ns - set->base->enabled_ns == got.running_ns - set->base->running_ns;

	for (size_t i = 0; is_whole && i < set->plan.events.len; i++)
		values[i] = got.values[i] - set->base[i].value;
	pthread_mutex_unlock(&set->lock);
	return is_whole;
}

int opscope_read(opscope_set *set, uint64_t *values)
{
	if (set && values && set->single_group >= 0 && set->own.forks == own_forks &&
	    read_single_group(set, values))
		return 0;
	return values ? take_reading(set, values, 0) : own_refuse(EINVAL, NO_ROOM);
}

int opscope_accumulate(opscope_set *set, uint64_t *values)
{
	return values ? take_reading(set, values, ADDS | RESETS) : own_refuse(EINVAL, NO_ROOM);
}

int opscope_reset(opscope_set *set)
{
	return take_reading(set, NULL, RESETS);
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
	return take_reading(set, values, 0);
}
