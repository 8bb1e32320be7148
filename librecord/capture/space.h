/*
 * An address space is the set of mappings of one process, or of the kernel. It turns a run-time
 * address into an object (object.h) and an offset. A zeroed space is empty.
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
};

struct op_space {
	/* The mappings are sorted and do not overlap. Each holds a reference to its object. */
	struct op_mapping *at;
	size_t len, cap;
};

/*
 * Adds a mapping, and trims or removes the mappings that it overlaps. The space takes its own
 * reference to the object.
 */
void op_space_map(struct op_space *space, const struct op_mapping *mapping);
/* Trims, splits or removes the mappings that overlap the range. */
void op_space_unmap(struct op_space *space, uint64_t start, uint64_t end);
/* Copies the mappings of `from` into an empty space. The two spaces share their objects. */
void op_space_copy(struct op_space *empty, const struct op_space *from);
void op_space_deinit(struct op_space *space);

/* Returns the mapping at `address`, or NULL. It is borrowed until the space next changes. */
static inline struct op_mapping *op_space_find(const struct op_space *space, uint64_t address)
{
	size_t count = OP_COUNT_UP_TO(*space, address);

	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a space with mappings has an array
	return count && address < space->at[count - 1].end ? &space->at[count - 1] : NULL;
}

/* Returns the first mapping that overlaps the range, or NULL. It is borrowed in the same way. */
const struct op_mapping *op_space_overlap(const struct op_space *space, uint64_t start,
					  uint64_t end);

/* Converts a run-time address to an offset in the mapping's object. */
static inline uint64_t op_mapping_offset(const struct op_mapping *mapping, uint64_t address)
{
	return address - mapping->start + mapping->file_offset;
}
