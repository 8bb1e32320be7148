/* What is stored: the sets of samples in some session directories. */
#pragma once

#include "libpp/model/profile.h"

/* Segments that follow each other and are equally coarse. */
struct op_stored_part {
	struct op_stretch span;
	uint32_t grain;
};

struct op_stored_set {
	const char *directory, *name;
	struct op_stretch span;
	uint64_t recorded_ns, samples, disk_bytes;
	struct op_list events;
	OP_VEC(struct op_stored_part) parts;
	OP_VEC(struct op_mark) marks;
};

/* Zeroed is empty. */
struct op_inventory {
	struct op_stored_set *at;
	size_t len, cap;
	struct op_strings strings;
};

/* Adds the sets of the query's directory or archives. It heeds session: and session-exclude:. */
struct op_error *op_inventory_add(struct op_inventory *inventory, const struct op_query *query);
void op_inventory_deinit(struct op_inventory *inventory);
