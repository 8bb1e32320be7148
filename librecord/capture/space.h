/* The executable mappings of one process, or of the kernel. Zeroed is empty. */
#pragma once

#include "librecord/capture/object.h"

struct op_mapping {
	uint64_t start, end, file_offset;
	uint64_t since_ns;	  /* an earlier sample at this address may be of something else */
	struct op_object *object; /* NULL for anonymous memory */
	bool may_be_copy;	  /* anonymous, but perhaps a copy of `object`; to be checked */
};

struct op_space {
	struct op_mapping *at; /* in order, with no overlap; each holds a reference to its object */
	size_t len, cap;
};

/* Trims or removes what was there. Takes a reference of its own. */
void op_space_map(struct op_space *space, const struct op_mapping *mapping);
void op_space_unmap(struct op_space *space, uint64_t start, uint64_t end);
void op_space_copy(struct op_space *empty, const struct op_space *from);
void op_space_deinit(struct op_space *space);

/* Borrowed until the space next changes. NULL if nothing is mapped there. */
static inline struct op_mapping *op_space_find(const struct op_space *space, uint64_t address)
{
	size_t count = OP_COUNT_UP_TO(*space, address);

	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a space with mappings has an array
	return count && address < space->at[count - 1].end ? &space->at[count - 1] : NULL;
}

/* The first mapping that overlaps the range, or NULL. */
const struct op_mapping *op_space_overlap(const struct op_space *space, uint64_t start,
					  uint64_t end);

static inline uint64_t op_mapping_offset(const struct op_mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->file_offset;
}
