/*
 * An event is the thing that a profile measures: CPU time, cache misses, waiting. Each has a kind
 * and a unit, which are stored with it. Code that treats events differently tests those two, and
 * never the name, which is only for people.
 */
#pragma once

#include "libutil/base.h"

#define OP_MOST_EVENTS 24 /* The most that one recording can have. */

/* What an event's samples mean. The numbers are stored. */
enum op_event_kind {
	OP_EVENT_COUNT, /* Occurrences of something: a hardware counter, a fault, a tracepoint. */
	OP_EVENT_CPU,	/* Time on a CPU, in nanoseconds or in cycles. */
	/*
	 * Time off the CPU. Every wait is timed, and a sample is one microsecond of it, so these
	 * samples are not independent draws.
	 */
	OP_EVENT_WAIT,
	/*
	 * Taken branches, from the CPU's branch records. A row's leaf is the branch's target, and
	 * its first node is the source. Its second node, if there is one, is the target of the
	 * branch before, so all the code from there to the source was run.
	 */
	OP_EVENT_BRANCH,
	OP_EVENT_TRACE, /* The segment holds a trace, and no rows. */
	/*
	 * The rest watch "resources". A sample is a byte or a microsecond, as estimated from draws
	 * whose chance is in proportion to their amount. Every row has a reason (reason.h).
	 */
	OP_EVENT_MEMORY,       /* Growth of resident memory, less the rows that are "given back". */
	OP_EVENT_IO,	       /* Bytes that reach or come from storage. */
	OP_EVENT_SYNC,	       /* Time blocked in syncs. */
	OP_EVENT_SAMPLED_WAIT, /* Time off the CPU. */
	OP_EVENT_KINDS,
};

/* What a sample's weight is measured in. The numbers are stored. */
enum op_unit {
	OP_UNIT_EVENTS,
	OP_UNIT_NANOSECONDS,
	OP_UNIT_CYCLES,
	OP_UNIT_BRANCHES,
	OP_UNIT_EXECUTIONS, /* Executions of an instruction, from opfdo's counts. */
	OP_UNIT_BYTES,
	OP_UNITS,
};

#define OP_OFF_CPU_PERIOD_NS 1000 /* The time that one sample of a wait or a sync stands for. */

/* The names of the events that opscope itself defines. */
#define OP_OFF_CPU "off-cpu"
#define OP_BRANCH_EVENT "branch-records"
#define OP_TRACE_EVENT "trace"
#define OP_SYNC_EVENT "sync"

struct op_event_info {
	const char *name, *description;
	const char *stand_in; /* The event that was sampled in place of this one, or "". */
	enum op_event_kind kind;
	enum op_unit unit;
	uint64_t count;	    /* The sampling period as the user gave it, or 0. */
	uint64_t period;    /* A sample's weight; 0 if the kernel varies it to keep `frequency`. */
	uint64_t frequency; /* The samples a second that were aimed at; 0 if a count was given. */
	uint64_t unit_mask; /* The hardware's qualifier of the event, as in OProfile. */
	bool kernel, user;  /* Whether kernel code and user code were sampled. */
	uint8_t precise;    /* The kernel's precise_ip level. */
};

/* The unit as reports spell it. */
static inline const char *op_unit_name(enum op_unit unit)
{
	static const char *const names[OP_UNITS] = { "events",	 "ns",	       "cycles",
						     "branches", "executions", "bytes" };

	return names[unit];
}

/* The kind of an event that the kernel samples: its timers and cycle counters measure CPU time. */
static inline enum op_event_kind op_kind_of_sampled(enum op_unit unit)
{
	return unit == OP_UNIT_EVENTS ? OP_EVENT_COUNT : OP_EVENT_CPU;
}

/* The name of what the kernel really sampled. */
static inline const char *op_sampled_event(const struct op_event_info *event)
{
	return *event->stand_in ? event->stand_in : event->name;
}

static inline bool op_is_resource(enum op_event_kind kind)
{
	return kind >= OP_EVENT_MEMORY && kind < OP_EVENT_KINDS;
}

/* Whether the event's samples are units of an amount, rather than independent draws. */
static inline bool op_counts_amounts(enum op_event_kind kind)
{
	return kind == OP_EVENT_WAIT || op_is_resource(kind);
}

/* What a report calls the event's samples. */
static inline const char *op_word_for_samples(const struct op_event_info *event)
{
	return !op_counts_amounts(event->kind) ? "samples"
	       : event->unit == OP_UNIT_BYTES  ? "bytes"
					       : "microseconds";
}
