#include "librecord/source/chunks.h"

#include "libutil/lock.h"

/* The caller holds the lock. Returns NULL if no chunk is spare. */
static struct op_chunk *pop_spare(struct op_chunks *pool)
{
	struct op_chunk *chunk = pool->spares;

	if (chunk) {
		pool->spares = chunk->next_spare;
		pool->spare_count--;
		pool->unneeded_count = OP_MIN(pool->unneeded_count, pool->spare_count);
	}
	return chunk;
}

struct op_chunk *op_chunks_take(struct op_chunks *pool, size_t *busy_count)
{
	pthread_mutex_lock(&pool->lock);
	struct op_chunk *chunk = pop_spare(pool);

	*busy_count = ++pool->busy_count;
	pthread_mutex_unlock(&pool->lock);
	if (!chunk)
		chunk = op_resize(NULL, 1, sizeof *chunk);
	chunk->pool = pool;
	chunk->references = 1;
	chunk->used = 0;
	return chunk;
}

void op_chunk_hold(struct op_chunk *chunk)
{
	__atomic_add_fetch(&chunk->references, 1, __ATOMIC_RELAXED);
}

void op_chunk_release(void *argument)
{
	struct op_chunk *chunk = argument;

	if (!chunk || __atomic_sub_fetch(&chunk->references, 1, __ATOMIC_ACQ_REL))
		return;
	struct op_chunks *pool = chunk->pool;
	OP_LOCK(&pool->lock);

	chunk->next_spare = pool->spares;
	pool->spares = chunk;
	pool->spare_count++;
	pool->busy_count--;
}

size_t op_chunks_tend(struct op_chunks *pool, uint64_t now_ns)
{
	OP_LOCK(&pool->lock);
	if (now_ns - pool->period_start_ns >= OP_SPARE_CHUNK_NS) {
		for (size_t count = pool->unneeded_count; count; count--)
			free(pop_spare(pool));
		pool->unneeded_count = pool->spare_count;
		pool->period_start_ns = now_ns;
	}
	return pool->busy_count;
}

void op_chunks_trim(struct op_chunks *pool)
{
	OP_LOCK(&pool->lock);
	while (pool->spares)
		free(pop_spare(pool));
}
