/*
 * An event is something that the kernel can count or sample, such as cycles or page faults.
 *
 * A user gives one as a specification, NAME[:COUNT[:MASK[:KERNEL[:USER]]]], which becomes a
 * perf_event_attr in three steps. Parsing, here, checks only the syntax. Looking up (names.h) finds
 * what the name means. Preparing (sampling/prepare.h) chooses a period and asks the kernel whether
 * the event can be sampled; an event that is counted goes into a plan (counting/plan.h) instead.
 */
#pragma once

#include "libdb/format/event.h"
#include "libpmu/events/open.h"
#include "libpmu/events/topology.h"
#include "libutil/text.h"

/* Samples a second. It is a prime, so that samples do not fall in step with timers. */
#define OP_DEFAULT_FREQUENCY 997

/* The event owns its strings, except `stand_in`. */
struct op_event {
	/* Parsing sets these. */
	char *name;	    /* The look-up replaces what was typed with the proper spelling. */
	char *mask_name;    /* A unit mask that was given by name, or NULL. */
	uint64_t count;	    /* Events between two samples; 0 to sample at a frequency. */
	uint64_t unit_mask; /* Selects sub-events of a hardware event; 0 for none. */
	bool kernel, user;  /* Whether kernel code and user code are measured. */
	uint32_t group;	    /* The members of one {a,b} share a number above 0. */
	uint8_t precise;    /* The level that was asked for, from 1 to 3, as in cycles:pp; or 0. */

	/* Looking up and preparing set the rest. */
	char *description;    /* NULL until the name has been found. */
	const char *stand_in; /* The event that is sampled because this one is missing, or NULL. */
	enum op_event_kind kind;
	enum op_unit unit;	/* The unit of a sample's weight. */
	double scale;		/* What sysfs says to multiply a count by; 0 if it does not say. */
	char *scale_unit;	/* The unit of that product, or NULL. */
	bool forces_separation; /* The name is an alias that events/aliases.txt marks "split". */
	bool spares_ticks;	/* It has a fixed period because of nohz_full CPUs (isolation.h). */
	uint64_t rate;		/* Samples a second on a busy CPU; 0 if that cannot be known. */
	struct perf_event_attr attr;
};

/* A growable array that owns its events. A zeroed one is empty. */
struct op_events {
	struct op_event *at;
	size_t len, cap;
};

/* Adds a comma-separated list. The members of a group, {a,b}, are sampled as separate events. */
struct op_error *op_events_parse(const char *list, struct op_events *events);
/* Does the same for events that will be counted, whose specifications have no COUNT field. */
struct op_error *op_events_parse_counted(const char *list, struct op_events *events);
/* Returns the specification with every field written out. The caller frees it. */
char *op_event_spec(const struct op_event *event);
/* Marks the event as found, with copies of both strings. A look-up calls this, and sets `attr`. */
void op_event_found(struct op_event *event, const char *proper_name, const char *description);

/* The copy has its own strings, which `op_event_deinit` frees. */
struct op_event op_event_copy(const struct op_event *event);
void op_event_deinit(struct op_event *event);
void op_events_deinit(struct op_events *events);

/*
 * Receives one name of a listing. `kind` is a heading, such as "Tracepoints". The strings last only
 * for the call.
 */
typedef void op_event_visitor(void *context, const char *kind, const char *name,
			      const char *description);
