/*
 * From what a user types to a perf_event_attr that this machine accepts.
 *
 * A specification is NAME[:COUNT[:MASK[:KERNEL[:USER]]]]. `op_events_parse` only reads it,
 * and `op_events_prepare` looks the names up and asks the kernel whether each can be sampled.
 */
#pragma once

#include "libdb/format/event.h"
#include "libpmu/events/topology.h"
#include "libutil/text.h"

#include <linux/perf_event.h>

/* A prime, so that samples do not fall in step with timers. */
#define OP_DEFAULT_FREQUENCY 997

struct op_event {
	char *name;	 /* once prepared, in its proper letter case */
	char *mask_name; /* a unit mask given by name, or NULL */
	uint64_t count;	 /* events for each sample; 0 to aim at a rate */
	uint64_t unit_mask;
	bool kernel, user;
	uint32_t group;	 /* the members of one {a,b} share a number above 0 */
	uint8_t precise; /* from 1 to 3 if it was asked for, as in cycles:pp */

	/* The rest is set by `op_events_prepare`. */
	char *description;
	const char *stand_in; /* the event that is sampled in place of this one, or NULL */
	enum op_event_kind kind;
	enum op_unit unit; /* of a sample's weight */
	double scale; /* what sysfs says a count is multiplied by, or 0; and the result's unit: */
	char *scale_unit;
	bool forces_separation;
	uint64_t rate; /* samples a second on a busy CPU; 0 if that cannot be known */
	struct perf_event_attr attr;
};

struct op_events {
	struct op_event *at;
	size_t len, cap;
};

/* Adds a comma-separated list. The members of a group, {a,b}, are sampled as separate events. */
struct op_error *op_events_parse(const char *list, struct op_events *events);
/* The same for counting, where there is no COUNT field. */
struct op_error *op_events_parse_counted(const char *list, struct op_events *events);
struct op_event op_event_copy(const struct op_event *event);
void op_event_deinit(struct op_event *event);
void op_events_deinit(struct op_events *events);
/* The specification in full. The caller frees it. */
char *op_event_spec(const struct op_event *event);

struct op_event_use {
	const struct op_machine *machine;
	uint64_t frequency; /* for events with no count; 0 for the default */
	bool system_wide;
	bool insists; /* on this level of precision; otherwise cycles get the highest that opens */
	unsigned precise;
	bool with_branches; /* in user code, from the first event that gives them */
	bool with_data;	    /* then every hardware event needs precision */
};

struct op_error *op_events_prepare(struct op_events *events, const struct op_event_use *use);
/* Says which events are stood in for, and warns of a rate that will slow the machine. */
void op_events_explain(const struct op_events *events, const struct op_notes *notes);
/* Whether this process may sample kernel code. */
bool op_may_sample_kernel(void);

/* Calls `visit` for each event that can be sampled here, one kind after another. */
typedef void op_event_visitor(void *context, const char *kind, const char *name,
			      const char *description);
void op_events_list(op_event_visitor *visit, void *context);

int op_perf_event_open(struct perf_event_attr *attr, int pid, int cpu);
int op_perf_event_open_in(struct perf_event_attr *attr, int pid, int cpu, int leader_fd);
/* On every type of core that it is for. Sets errno if not. */
bool op_event_opens(const struct op_topology *topology, struct perf_event_attr attr,
		    bool system_wide);
/*
 * Turns errno, after a failure to open, into a cause and a remedy. `verb` is "sample" or "count".
 */
struct op_error *op_explain_open_failure(const char *event_name, bool system_wide,
					 const char *verb);
bool op_is_lacking(int errnum); /* It says that the machine has no such counter. */
bool op_is_timer(const struct perf_event_attr *attr);
bool op_is_fault(const struct perf_event_attr *attr);
bool op_event_gives_data(const struct op_event *event); /* Addresses, once it is prepared. */
/* The smallest count that can be sampled at, for an event that has been looked up. */
uint64_t op_event_least_count(const struct op_event *event, const struct op_machine *machine);
