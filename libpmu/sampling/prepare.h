/*
 * Prepares parsed events for sampling: looks their names up, chooses their periods and precision,
 * and checks that the running kernel accepts them.
 *
 * The precise level, from 0 to 3, is perf's precise_ip. A higher level allows less skid between an
 * event and the instruction that its sample names, and needs PEBS or IBS.
 */
#pragma once

#include "libpmu/events/event.h"

/* How the events will be sampled. */
struct op_event_use {
	const struct op_machine *machine; /* Its clock rate turns a count of cycles into a rate. */
	uint64_t frequency; /* Samples a second, for events with no count; 0 for the default. */
	bool system_wide;
	/*
	 * If `insists` is set, an event with no level of its own must get the level `precise`.
	 * Otherwise cycles get the highest level that opens, unless `avoids_precision` is set. A
	 * precise address is older than the registers that a stack is unwound from, and many CPUs
	 * have only one precise counter, which a long recording should leave to others.
	 */
	bool insists, avoids_precision;
	unsigned precise;
	bool with_branches; /* The first event that can do so records the branches of user code. */
	bool with_data; /* Data addresses are wanted, so all hardware events try to be precise. */
};

/* Completes each event, or fails at the first that cannot be sampled in this way. */
struct op_error *op_events_prepare(struct op_events *events, const struct op_event_use *use);
/* Tells the user which events have a stand-in, and warns of a rate that will slow the machine. */
void op_events_explain(const struct op_events *events, const struct op_notes *notes);
/* Visits each event that can be sampled here, one kind after another. */
void op_events_list(op_event_visitor *visit, void *context);

/* Tells whether the samples of a prepared event carry data addresses. */
bool op_event_gives_data(const struct op_event *event);
/* Returns the smallest count that an event can be sampled at. It must have been looked up. */
uint64_t op_event_least_count(const struct op_event *event, const struct op_machine *machine);
