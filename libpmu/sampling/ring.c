#include "libpmu/sampling/ring.h"

#include <sys/mman.h>
#include <unistd.h>

bool op_ring_map(struct op_ring *ring, int fd, uint64_t size)
{
	size_t page = (size_t)getpagesize();
	uint8_t *memory = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return false;
	*ring = (struct op_ring){ .control = (void *)memory, .data = memory + page, .size = size };
	return true;
}

void op_ring_unmap(struct op_ring *ring)
{
	if (ring->control)
		munmap(ring->control, (size_t)getpagesize() + ring->size);
	ring->control = NULL;
}

uint64_t op_ring_end(struct op_ring *ring)
{
	uint64_t old_tail = ring->control->data_tail;

	if (old_tail == ring->tail)
		return ring->size;
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_SEQ_CST);

	uint64_t used = __atomic_load_n(&ring->control->data_head, __ATOMIC_SEQ_CST) - old_tail;

	return used < ring->size ? ring->size - used : 0;
}
