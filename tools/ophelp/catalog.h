/* The events of a CPU, each with what ophelp shows of it. */
#pragma once

#include "libpmu/counting/plan.h"

struct mask {
	char *name, *description;
	uint64_t value;
};

struct entry {
	const char *kind;
	char *name, *description;
	char *formula; /* of a preset or metric, or NULL */
	bool is_derived, opens, is_hardware;
	uint64_t least_count, default_mask;
	OP_VEC(struct mask) masks;
};

/* Zeroed, and then given to `catalog_init`. */
struct catalog {
	struct op_machine machine;
	struct op_plan plan;
	bool is_pretended; /* of another CPU, so nothing is tried here */
	unsigned counters;
	const char *word; /* only entries that have it; or NULL */
	OP_VEC(struct entry) entries;
};

void catalog_init(struct catalog *catalog);
void catalog_add_events(struct catalog *catalog);
void catalog_add_metrics(struct catalog *catalog);
void catalog_deinit(struct catalog *catalog);

/* Of an event that has been looked up. */
uint64_t code_of(const struct perf_event_attr *attr);
uint64_t mask_of(const struct perf_event_attr *attr);

/* In list.c. */
void list_as_text(const struct catalog *catalog, bool with_heading);
void list_as_xml(const struct catalog *catalog);
