/* The reading end of one perf_event ring buffer. Not thread-safe. */
#pragma once

#include "libpmu/sampling/record.h"

struct op_ring {
	struct perf_event_mmap_page *control; /* NULL when not mapped */
	const uint8_t *data;
	uint64_t size, head, tail;
};

/* `size` is a power of two, and a page or more. Sets errno if it fails. */
bool op_ring_map(struct op_ring *ring, int fd, uint64_t size);
void op_ring_unmap(struct op_ring *ring);

/* Looks at what the kernel has written by now. */
static inline void op_ring_begin(struct op_ring *ring)
{
	ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

/* The next record. One that wraps around the end is put together in `scratch`, of 64 KiB. */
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
 * Gives the space back to the kernel. Returns the least room that the kernel can have had since
 * the last time: it has lost nothing if that was enough for any record.
 */
uint64_t op_ring_end(struct op_ring *ring);
