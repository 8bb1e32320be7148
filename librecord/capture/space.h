/*
 * An address space is the set of mappings of one process, or of the kernel. It turns a run-time
 * address into an object (object.h) and an offset. A zeroed space is empty.
 *
 * A space is a B+ tree whose nodes are shared and copied on write. A fork therefore copies nothing,
 * and a later change copies only the nodes on one path. Spaces that share nodes belong to one
 * thread.
 */
#pragma once

#include "librecord/capture/object.h"

struct op_mapping {
	uint64_t start, end;  /* Run-time addresses. `end` is the first one after the mapping. */
	uint64_t file_offset; /* The offset in the object that `start` corresponds to. */
	/*
	 * The mapping is known to hold from this time on. An earlier sample at the same address may
	 * have been in other code. 0 means that there is no such limit.
	 */
	uint64_t since_ns;
	struct op_object *object; /* It is NULL for anonymous memory. */
	/*
	 * The memory is anonymous, but may hold a copy of the code of `object`, as when a program
	 * moves its text onto huge pages. The first sample in the mapping checks this.
	 */
	bool may_be_copy;
	bool is_searched; /* Its file is not ELF, and has no ELF file inside it here. */
	uint32_t
		mapper_pid; /* For anonymous memory, the process that mapped it, before any fork. */
};

/*
 * A node is followed in memory by its entries, in order of address. A leaf's entries are mappings,
 * which do not overlap and each hold a reference to their object. Other nodes' are branches.
 */
struct op_space_node {
	_Alignas(uint64_t) uint32_t references;
	uint16_t height; /* It is 0 for a leaf. */
	uint16_t len;	 /* The number of entries, which is at least 1. */
};

struct op_space_branch {
	uint64_t start; /* The start of the first mapping under `node`. */
	struct op_space_node *node;
};

struct op_space {
	struct op_space_node *root; /* It is NULL in an empty space. */
	size_t len;		    /* The number of mappings. */
};

static inline struct op_mapping *op_space_mappings(struct op_space_node *leaf)
{
	return (struct op_mapping *)(leaf + 1);
}

static inline struct op_space_branch *op_space_branches(struct op_space_node *node)
{
	return (struct op_space_branch *)(node + 1);
}

/*
 * Adds a mapping, and trims or removes the mappings that it overlaps. The space takes its own
 * reference to the object.
 */
void op_space_map(struct op_space *space, const struct op_mapping *mapping);
/* Trims, splits or removes the mappings that overlap the range. */
void op_space_unmap(struct op_space *space, uint64_t start, uint64_t end);
/* Gives an empty space the mappings of `from`, in constant time. */
void op_space_copy(struct op_space *empty, const struct op_space *from);
/* Makes a space equal to `model` by changing only what differs, so that the rest stays shared. */
void op_space_update(struct op_space *space, const struct op_space *model);
void op_space_deinit(struct op_space *space);

/*
 * Returns the last mapping that starts at or below `address`, or NULL. It is borrowed until the
 * space next changes.
 */
static inline const struct op_mapping *op_space_floor(const struct op_space *space,
						      uint64_t address)
{
	struct op_space_node *node = space->root;

	while (node && node->height) {
		size_t count = op_count_up_to(node + 1, node->len, sizeof(struct op_space_branch),
					      address);

		node = count ? op_space_branches(node)[count - 1].node : NULL;
	}
	size_t count =
		node ? op_count_up_to(node + 1, node->len, sizeof(struct op_mapping), address) : 0;

	return count ? &op_space_mappings(node)[count - 1] : NULL;
}

/* Returns the mapping at `address`, or NULL. It is borrowed in the same way. */
static inline const struct op_mapping *op_space_find(const struct op_space *space, uint64_t address)
{
	const struct op_mapping *mapping = op_space_floor(space, address);

	return mapping && address < mapping->end ? mapping : NULL;
}

/* Returns the first mapping that overlaps the range, or NULL. It is borrowed in the same way. */
const struct op_mapping *op_space_overlap(const struct op_space *space, uint64_t start,
					  uint64_t end);

/* Loops over the mappings in order of address. The space must not change meanwhile. */
#define OP_EACH_MAPPING(mapping, space)                                                            \
	for (const struct op_mapping *mapping = op_space_overlap(space, 0, UINT64_MAX); mapping;   \
	     (mapping) = op_space_overlap(space, (mapping)->end, UINT64_MAX))

/* Converts a run-time address to an offset in the mapping's object. */
static inline uint64_t op_mapping_offset(const struct op_mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->file_offset;
}
