/*
 * The memory of the drain's queue is a pool of chunks. They are reused, because fresh memory would
 * cost a page fault for every few samples. A chunk is "busy" while it has references, and "spare"
 * otherwise. The extra chunks of a burst are freed once they go unused. One thread takes chunks and
 * calls `op_chunks_tend`, and any thread may release a chunk.
 */
#pragma once

#include "libutil/base.h"
#include "libutil/clock.h"

#include <pthread.h>

#define OP_CHUNK_SIZE (256 * OP_KIB)
/* A chunk is freed after a whole period of this length in which it was not needed. */
#define OP_SPARE_CHUNK_NS (10 * OP_SECOND)

struct op_chunk {
	struct op_chunks *pool;
	struct op_chunk *next_spare;
	/* Each run in the chunk holds a reference, as does the drain while it fills it. Atomic. */
	unsigned references;
	size_t used; /* How many of the bytes are filled. */
	uint8_t bytes[OP_CHUNK_SIZE];
};

struct op_chunks {
	pthread_mutex_t lock; /* It guards the other fields. */
	struct op_chunk *spares;
	size_t busy_count, spare_count;
	/* The least `spare_count` in the period, and the time at which the period began. */
	size_t unneeded_count;
	uint64_t period_start_ns;
};

#define OP_NO_CHUNKS ((struct op_chunks){ .lock = PTHREAD_MUTEX_INITIALIZER })

/* Returns an empty chunk with one reference. `busy_count` includes it. */
struct op_chunk *op_chunks_take(struct op_chunks *pool, size_t *busy_count);
void op_chunk_hold(struct op_chunk *chunk);
/* Drops one reference. Accepts NULL. */
void op_chunk_release(void *chunk);
/* Frees the chunks that have gone unused, and returns the number of busy ones. */
size_t op_chunks_tend(struct op_chunks *pool, uint64_t now_ns);
/* Frees every chunk that is not busy. */
void op_chunks_trim(struct op_chunks *pool);
