/*
 * The reading end of a ring: the buffer, mapped from a perf event, into which the kernel writes
 * records. A pass over it is `op_ring_begin`, then `op_ring_next` until that returns false, then
 * `op_ring_end`. Not thread-safe.
 */
#pragma once

#include "libpmu/sampling/record.h"

struct op_ring {
	struct perf_event_mmap_page *control; /* It is NULL while the ring is not mapped. */
	const uint8_t *data;
	/*
	 * All are in bytes. `head` is how much had been written when the pass began, and `tail` is
	 * how much has been read. Both only grow, and are taken modulo `size`.
	 */
	uint64_t size, head, tail;
};

/* Maps an event's ring. `size` is a power of two, and a page or more. A failure sets errno. */
bool op_ring_map(struct op_ring *ring, int fd, uint64_t size);
void op_ring_unmap(struct op_ring *ring);

/* Starts a pass over the records that the kernel has written by now. */
static inline void op_ring_begin(struct op_ring *ring)
{
	ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/*
 * Gets the next record, which is borrowed from the ring until the pass ends. A record that wraps
 * around the ring's end is put together in `scratch`, which must hold 64 KiB.
 */
static inline bool op_ring_next(struct op_ring *ring, uint8_t *scratch, struct op_cursor *record)
{
	if (ring->tail == ring->head)
		return false;
	uint64_t at = ring->tail & (ring->size - 1), before_end = ring->size - at;
	uint64_t size = ((const struct perf_event_header *)(ring->data + at))->size;

	if (!size || size > ring->head - ring->tail) {
		ring->tail = ring->head;
		return false;
	}
	*record = op_cursor_over(size > before_end ? scratch : ring->data + at, size);
	if (size > before_end) {
		memcpy(scratch, ring->data + at, before_end);
		memcpy(scratch + before_end, ring->data, size - before_end);
	}
	ring->tail += size;
	return true;
}

/*
 * Gives the space that was read back to the kernel. Returns the least free space that the ring can
 * have had since the previous pass. If the longest record fits in that, no record was lost.
 */
uint64_t op_ring_end(struct op_ring *ring);
