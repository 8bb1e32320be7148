/*
 * A catalog lists the events or the metrics of one CPU model, with all that ophelp shows of them.
 */
#pragma once

#include "libpmu/counting/plan.h"

/* A unit mask, which selects a variant of an event. */
struct mask {
	char *name, *description;
	uint64_t value;
};

/* One event, PAPI preset or metric. */
struct entry {
	const char *kind; /* The heading that the entry is listed under, such as "Native events". */
	char *name, *description;
	char *formula;	      /* The definition of a preset or a metric; NULL for an event. */
	bool is_derived;      /* The formula is more than one event's name. */
	bool opens;	      /* The kernel accepts the entry on this machine. */
	bool is_hardware;     /* The entry is a core PMU's event, a preset or a metric. */
	uint64_t least_count; /* The smallest count at which the event can be sampled. */
	uint64_t default_mask;
	OP_VEC(struct mask) masks;
};

/* Zero this struct, and set `is_pretended` and `word`, before `catalog_init`. */
struct catalog {
	struct op_machine machine;
	struct op_plan plan; /* Supplies the topology and the formulas. */
	bool is_pretended;   /* The catalog is for another CPU model, so no event is opened. */
	unsigned counters;   /* How many hardware counters the CPU has. */
	/* Keeps only entries whose names or descriptions hold this word; NULL keeps all. */
	const char *word;
	const char *wanted_name; /* If some entry has this name, text lists only that. It may be
				    NULL. */
	OP_VEC(struct entry) entries;
};

void catalog_init(struct catalog *catalog);
/* Adds the events and the PAPI presets. Tracepoints are added only if they match `word`. */
void catalog_add_events(struct catalog *catalog);
void catalog_add_metrics(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

/* Return an event's code and unit mask. Only a raw x86 event has a mask here. */
uint64_t code_of(const struct perf_event_attr *attr);
uint64_t mask_of(const struct perf_event_attr *attr);

/* These print the catalog to stdout. */
void list_as_text(const struct catalog *catalog, bool with_heading);
void list_as_xml(const struct catalog *catalog);
