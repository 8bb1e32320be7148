/* Internal to libfleet: makes a profile's events, images, symbols and nodes from IDs. */
#pragma once

#include "libfleet/names.h"
#include "libpp/query/select.h"
#include "libutil/forks.h"

struct op_name {
	uint64_t id;
	bool is_found;
	uint32_t number;  /* of the event, the application's image or the symbol */
	const char *text; /* of a cgroup */
};

struct op_stack {
	uint64_t id;
	size_t first, depth;   /* in `frames`, from the leaf */
	uint32_t caller, leaf; /* a node, and a symbol */
	bool is_cut;
};

struct op_found_event {
	uint64_t rank, id;
	struct op_event_info info;
	struct op_event_role role;
};

/* Zeroed but for the profile. */
struct op_catalog {
	struct op_profile *profile;
	OP_VEC(struct op_name) names;
	OP_VEC(struct op_stack) stacks;
	OP_VEC(struct op_found_event) events;
	struct op_ids frames;
	struct op_index name_index, stack_index;
	struct op_forks node_forks;
	struct op_map image_of_path;
};

/*
 * Both are noted when first asked for, and filled in by the fetch. Valid until the next is noted.
 */
struct op_name *op_catalog_name(struct op_catalog *catalog, uint64_t id);
struct op_stack *op_catalog_stack(struct op_catalog *catalog, uint64_t id);
struct op_error *op_catalog_fetch(struct op_catalog *catalog, struct op_server *server);
/* After that. One that the server has lost is a stand-in that says so. */
uint32_t op_catalog_symbol(struct op_catalog *catalog, uint64_t id);
uint32_t op_catalog_application(struct op_catalog *catalog, uint64_t id);
void op_catalog_deinit(struct op_catalog *catalog);
