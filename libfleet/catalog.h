/*
 * Internal to libfleet: turns the IDs in a server's answer into a profile's events, images, symbols
 * and nodes. The caller first notes every ID that it will need, and then fetches them all at once
 * from the server's dictionaries (names.h).
 */
#pragma once

#include "libfleet/names.h"
#include "libpp/query/select.h"
#include "libutil/trie_index.h"

/* An entry of the dictionary of names. */
struct op_name {
	uint64_t id;
	bool is_found; /* The entry has been filled in. */
	/* The profile's number for the event, the application's image or the symbol. */
	uint32_t number;
	const char *text; /* A cgroup's path; NULL for other kinds. */
	struct op_process_info
		process; /* Who ran an application. Its name is NULL if that is unknown. */
};

/* An entry of the dictionary of stacks. */
struct op_stack {
	uint64_t id;
	size_t first, depth; /* Its range in the catalog's `frames`, with the leaf first. */
	/* The profile's node for the leaf's caller, and the leaf's symbol. */
	uint32_t caller, leaf;
	bool is_cut; /* It lacks its outermost frames. */
};

/* An event as some hosts recorded it. Several of these may add up to one event of the profile. */
struct op_found_event {
	uint64_t rank, id; /* The profile lists its events in order of `rank`. */
	struct op_event_info info;
	struct op_event_role role;
};

/* Set `profile`, which is borrowed, and zero the rest. */
struct op_catalog {
	struct op_profile *profile;
	OP_VEC(struct op_name) names;
	OP_VEC(struct op_stack) stacks;
	OP_VEC(struct op_found_event) events;
	struct op_ids frames; /* The symbol IDs of all the stacks. */
	struct op_index name_index, stack_index;
	struct op_trie_index node_index;
	/* Maps an interned path to the number of the profile's image. */
	struct op_map image_of_path;
};

/*
 * Each of these two returns an ID's entry, and notes the ID if it is new. op_catalog_fetch fills
 * the entry in. The pointer lasts until another ID is noted.
 */
struct op_name *op_catalog_name(struct op_catalog *catalog, uint64_t id);
struct op_stack *op_catalog_stack(struct op_catalog *catalog, uint64_t id);
/* Looks up all the noted IDs, and adds what they stand for to the profile. */
struct op_error *op_catalog_fetch(struct op_catalog *catalog, struct op_server *server);
/*
 * After the fetch, these return the profile's number for a symbol, and for an application's image.
 * An ID that the server lacks gets an unnamed placeholder.
 */
uint32_t op_catalog_symbol(struct op_catalog *catalog, uint64_t id);
uint32_t op_catalog_application(struct op_catalog *catalog, uint64_t id);
void op_catalog_deinit(struct op_catalog *catalog);
