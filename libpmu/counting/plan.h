/*
 * A plan says which events to count, and what to compute from their counts.
 *
 * A readout is one figure that the user asked for: an event, a preset or a metric (events/table.h).
 * Each readout is a formula over the plan's events, and an event is opened once however many
 * readouts need it. counters.h opens the events, and `op_readout_value` evaluates a readout.
 *
 * When there are more events than hardware counters, the kernel multiplexes them: each is enabled
 * all the time, but runs on a counter for only a part of it.
 */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/events/table.h"
#include "libpmu/events/topology.h"

/* The most events that one plan can have. */
#define OP_MOST_COUNTED 128

/* Which code is counted. The values are bits. */
enum op_mode { OP_MODE_USER = 1, OP_MODE_KERNEL = 2, OP_MODE_BOTH = 3 };

/* The plan owns a readout's strings and formula. */
struct op_readout {
	char *name, *unit;
	uint64_t unit_mask; /* As the user gave it for an event, or 0. */
	enum op_mode mode;
	bool is_metric; /* False for an event or a preset. */
	char *problem;	/* Why the readout cannot be counted here, or NULL. */
	struct op_formula formula;
};

/* The owner zeroes a plan, reads the user's tables into `formulas`, and calls `op_plan_init`. */
struct op_plan {
	struct op_formulas formulas;
	struct op_topology topology;
	struct op_events events; /* The events that the readouts need. All of them open here. */
	OP_VEC(struct op_readout) readouts;
	bool is_by_cpu;	       /* CPUs will be counted, and not tasks. */
	bool may_count_kernel; /* Without this privilege, only user code is counted. */
	/* Set by the owner, to get separate readouts for user and kernel code. */
	bool splits_modes;
	bool opens_nothing;   /* Set by the owner, to accept any known event without trying it. */
	bool has_built_in;    /* The built-in tables have been added to `formulas`. */
	uint32_t group_count; /* How many groups, {a,b}, the user has given so far. */
};

void op_plan_init(struct op_plan *plan, bool is_by_cpu);
void op_plan_deinit(struct op_plan *plan);

/*
 * Adds a readout for each NAME[:MASK[:KERNEL[:USER]]] of a comma-separated list. An unknown name is
 * an error. An event that does not open here gets a readout with a `problem`.
 */
struct op_error *op_plan_add_events(struct op_plan *plan, const char *list);
/* Adds a readout for each metric that matches the glob `name`, or `name` followed by ".*". */
struct op_error *op_plan_add_metrics(struct op_plan *plan, const char *name);
/* Returns the plan's tables, after adding the built-in ones if it has not yet done so. */
const struct op_formulas *op_plan_formulas(struct op_plan *plan);
/*
 * Returns the first definition of a preset or metric that works here, borrowed, or NULL. If there
 * is one and `text` is not NULL, `*text` gets its formula in terms of events alone, which the
 * caller frees.
 */
const struct op_definition *op_plan_choose(struct op_plan *plan, const char *name, char **text);

/*
 * Does what `op_event_look_up` does, and also accepts a preset that is a single event on this CPU.
 * A preset that is derived from several events is an error.
 */
struct op_error *op_event_or_preset_look_up(struct op_event *event);

enum op_count_state {
	OP_COUNT_RAW,	 /* The value is as the kernel gave it. */
	OP_COUNT_SCALED, /* The value has already been scaled up for multiplexing. */
	OP_COUNT_ABSENT, /* The CPUs that were counted do not have the event. */
	OP_COUNT_UNREAD, /* The kernel would not give the count. */
};

/* One event's count, with the times for which it was enabled and was running on a counter. */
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

/* Estimates what the event would have counted without multiplexing. */
static inline uint64_t op_count_scaled(struct op_count count)
{
	if (count.state || !count.running_ns || count.running_ns >= count.enabled_ns)
		return count.value;
	return (uint64_t)((__uint128_t)count.value * count.enabled_ns / count.running_ns);
}

/* The result of a readout. */
struct op_value {
	long double number;
	double share; /* The least share of the time, 0 to 1, that any of its events was running. */
	const char *problem; /* Why there is no number, or NULL. It is borrowed. */
};

/*
 * Evaluates a readout. `counts` has an item for each of the plan's events, and `seconds` is the
 * value of that word in a formula.
 */
struct op_value op_readout_value(const struct op_plan *plan, const struct op_readout *readout,
				 const struct op_count *counts, double seconds);
/* Returns a plan's formula as text, with only the parentheses it needs. The caller frees it. */
char *op_formula_text(const struct op_plan *plan, const struct op_formula *formula);
/* Returns NAME[:MASK], with :u or :k if only one mode is counted. The caller frees it. */
char *op_readout_label(const char *name, uint64_t unit_mask, enum op_mode mode);
