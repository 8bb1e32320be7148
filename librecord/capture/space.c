#include "librecord/capture/space.h"

/* The kernel does not report munmap, so without this limit a JIT's old mappings would pile up. */
#define MOST_MAPPINGS 65536

static void insert_at(struct op_space *space, size_t at, struct op_mapping mapping)
{
	OP_RESERVE(*space, space->len + 1);
	memmove(space->at + at + 1, space->at + at, (space->len++ - at) * sizeof *space->at);
	space->at[at] = mapping;
	op_object_share(mapping.object);
}

static void cut_front(struct op_mapping *mapping, uint64_t start)
{
	mapping->file_offset += start - mapping->start;
	mapping->start = start;
}

void op_space_unmap(struct op_space *space, uint64_t start, uint64_t end)
{
	size_t first = start ? OP_COUNT_UP_TO(*space, start - 1) : 0, past = first;

	if (first && space->at[first - 1].end > start) {
		struct op_mapping tail = space->at[first - 1];

		space->at[first - 1].end = start;
		if (tail.end > end) {
			cut_front(&tail, end);
			insert_at(space, first, tail);
			return;
		}
	}
	for (; past < space->len && space->at[past].end <= end; past++)
		op_object_release(space->at[past].object);
	if (past < space->len && space->at[past].start < end)
		cut_front(&space->at[past], end);
	if (past > first)
		memmove(space->at + first, space->at + past,
			(space->len - past) * sizeof *space->at);
	space->len -= past - first;
}

static void forget_anonymous(struct op_space *space)
{
	size_t kept = 0;

	OP_EACH (mapping, *space)
		if (mapping->object)
			space->at[kept++] = *mapping;
	space->len = kept;
}

void op_space_map(struct op_space *space, const struct op_mapping *mapping)
{
	struct op_mapping fresh = *mapping; /* `mapping` may point into the space. */

	if (fresh.start >= fresh.end)
		return;
	op_object_share(fresh.object);
	op_space_unmap(space, fresh.start, fresh.end);
	if (space->len >= MOST_MAPPINGS)
		forget_anonymous(space);
	if (space->len < MOST_MAPPINGS)
		insert_at(space, OP_COUNT_UP_TO(*space, fresh.start), fresh);
	op_object_release(fresh.object);
}

const struct op_mapping *op_space_overlap(const struct op_space *space, uint64_t start,
					  uint64_t end)
{
	const struct op_mapping *found = op_space_find(space, start);
	size_t next = OP_COUNT_UP_TO(*space, start);

	return found						  ? found
	       : next < space->len && space->at[next].start < end ? &space->at[next]
								  : NULL;
}

void op_space_copy(struct op_space *empty, const struct op_space *from)
{
	OP_RESERVE(*empty, from->len);
	OP_EACH (mapping, *from)
		insert_at(empty, empty->len, *mapping);
}

void op_space_deinit(struct op_space *space)
{
	OP_EACH (mapping, *space)
		op_object_release(mapping->object);
	free(space->at);
	*space = (struct op_space){ 0 };
}
