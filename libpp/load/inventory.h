/*
 * An inventory lists what some session directories hold, for opreport --sessions. It has an entry
 * for each set of samples, which is either the current recording or a saved one. It is made from
 * the segments' outlines, so no rows are read.
 */
#pragma once

#include "libpp/model/profile.h"

/* A run of consecutive segments that have been downsampled equally far. */
struct op_stored_part {
	struct op_time_range span;
	/* The run's enum op_grain. */
	uint32_t grain;
};

struct op_stored_set {
	/* The session directory's path, and the set's name in it. */
	const char *directory, *name;
	struct op_time_range span;
	uint64_t recorded_ns, samples, disk_bytes;
	/* The names of the events in any of its segments. */
	struct op_list events;
	OP_VEC(struct op_stored_part) parts;
	/* Its bookmarks, in the order of recording. */
	OP_VEC(struct op_mark) marks;
};

/* A zeroed inventory is empty. It owns all the strings in its sets. */
struct op_inventory {
	struct op_stored_set *at;
	size_t len, cap;
	struct op_strings strings;
};

/*
 * Adds the sets of the query's session directory or archives, leaving out those with no segment.
 * The terms session: and session-exclude: choose among the sets; without them, all are added.
 */
struct op_error *op_inventory_add(struct op_inventory *inventory, const struct op_query *query);
void op_inventory_deinit(struct op_inventory *inventory);
