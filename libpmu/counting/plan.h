/*
 * What to count, and what to make of the counts. A user asks for readouts: events, presets and
 * metrics. Each is a formula over the plan's events, which are opened once however many need them.
 */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/events/table.h"
#include "libpmu/events/topology.h"

#define OP_MOST_COUNTED 128

enum op_mode { OP_MODE_USER = 1, OP_MODE_KERNEL = 2, OP_MODE_BOTH = 3 };

struct op_readout {
	char *name, *unit;
	uint64_t unit_mask;
	enum op_mode mode;
	bool is_metric;
	char *problem; /* why it cannot be counted here, or NULL */
	struct op_formula formula;
};

/* Zeroed, and then given to `op_plan_init`. The user's tables go into `formulas` before that. */
struct op_plan {
	struct op_formulas formulas;
	struct op_topology topology;
	struct op_events events; /* those that open here */
	OP_VEC(struct op_readout) readouts;
	bool is_by_cpu; /* CPUs will be counted, and not tasks */
	bool may_count_kernel;
	bool splits_modes;  /* the owner may set this: each readout is then made twice */
	bool opens_nothing; /* and this: an event then works if its name is known */
	bool has_built_in;
	uint32_t group_count;
};

void op_plan_init(struct op_plan *plan, bool is_by_cpu);
void op_plan_deinit(struct op_plan *plan);

/*
 * NAME[:MASK[:KERNEL[:USER]]],... An unknown name is an error; one that does not open here is not.
 */
struct op_error *op_plan_add_events(struct op_plan *plan, const char *list);
/* A glob. It also stands for the names that start with it and a dot. */
struct op_error *op_plan_add_metrics(struct op_plan *plan, const char *name);
const struct op_formulas *op_plan_formulas(struct op_plan *plan); /* With the built-in ones. */
/*
 * The definition of a preset or metric that works here, or NULL. Unless `text` is NULL, it gets
 * that in terms of events alone, which the caller frees.
 */
const struct op_definition *op_plan_choose(struct op_plan *plan, const char *name, char **text);

/*
 * Does what `op_event_look_up` does, and also accepts a preset that is a single event on this CPU.
 * A preset that is derived from several events is an error.
 */
struct op_error *op_event_or_preset_look_up(struct op_event *event);

enum op_count_state {
	OP_COUNT_RAW,
	OP_COUNT_SCALED, /* the value has been made up for the time without a counter */
	OP_COUNT_ABSENT, /* the event is not for those CPUs */
	OP_COUNT_UNREAD,
};

/* One event's count. */
struct op_count {
	uint64_t value, enabled_ns, running_ns;
	enum op_count_state state;
};

static inline void op_count_add(struct op_count *sum, struct op_count more)
{
	sum->value += more.value;
	sum->enabled_ns += more.enabled_ns;
	sum->running_ns += more.running_ns;
}

static inline struct op_count op_count_since(struct op_count now, struct op_count before)
{
	return (struct op_count){ now.value - before.value, now.enabled_ns - before.enabled_ns,
				  now.running_ns - before.running_ns, now.state };
}

/* What it would have counted with a counter to itself. */
static inline uint64_t op_count_scaled(struct op_count count)
{
	if (count.state || !count.running_ns || count.running_ns >= count.enabled_ns)
		return count.value;
	return (uint64_t)((__uint128_t)count.value * count.enabled_ns / count.running_ns);
}

struct op_value {
	long double number;
	double share;	     /* of the time that its least counted event was counted, 0 to 1 */
	const char *problem; /* why there is no number, or NULL */
};

/* `counts` has one for each of the plan's events. */
struct op_value op_readout_value(const struct op_plan *plan, const struct op_readout *readout,
				 const struct op_count *counts, double seconds);
/* With as few parentheses as it needs. The caller frees it. */
char *op_formula_text(const struct op_plan *plan, const struct op_formula *formula);
/* NAME[:MASK][:u or :k]. The caller frees it. */
char *op_readout_label(const char *name, uint64_t unit_mask, enum op_mode mode);
