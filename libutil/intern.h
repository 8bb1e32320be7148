/*
 * Interning gives each distinct key a number, counted from zero in order of arrival.
 *
 * An `op_index` is only the hash table, and a zeroed one is empty. The items live in an OP_VEC of
 * the caller's. An item's key is its first `key_size` bytes, which must be a multiple of 8 and
 * contain no padding. Most callers need only OP_INTERN and OP_LOOK_UP.
 */
#pragma once

#include "libutil/map.h"

struct op_index {
	/*
	 * A slot is 0 if it is empty. Otherwise its bits below `cap` hold an item's number plus
	 * one, and its higher bits hold a tag from the item's hash, which rules out most other
	 * items without reading them. The owner frees the array.
	 */
	uint32_t *slots;
	size_t cap; /* The number of slots, a power of two. */
};

static inline uint64_t op_hash_key(const void *key, size_t key_size)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at < key_size; at += sizeof word) {
		memcpy(&word, (const char *)key + at, sizeof word);
		hash = op_mix(hash, word);
	}
	return hash;
}

static inline uint32_t op_index_tag(const struct op_index *index, uint64_t hash)
{
	return (uint32_t)(hash >> 32) & ~(uint32_t)(index->cap - 1);
}

/* Rebuilds the table from the items, with room for at least one more. */
void op_index_grow(struct op_index *index, const void *items, size_t count, size_t item_size,
		   size_t key_size);
/* Empties the table and keeps its memory. The caller empties the items too. */
void op_index_clear(struct op_index *index);

/* Returns the slot of the item with this key, or the empty slot where that item belongs. */
static inline __attribute__((always_inline)) uint32_t *
op_index_slot(const struct op_index *index, const void *items, size_t item_size, const void *key,
	      size_t key_size, uint64_t hash)
{
	uint32_t tag = op_index_tag(index, hash);

	for (size_t at = hash;; at++) {
		uint32_t *slot = &index->slots[at & (index->cap - 1)], number = *slot ^ tag;

		if (!*slot ||
		    (items && number < index->cap &&
		     !memcmp((const char *)items + (number - 1) * item_size, key, key_size)))
			return slot;
	}
}

/* Returns the number of the item with this key, or `count` if the caller must now append it. */
static inline __attribute__((always_inline)) uint32_t
op_index_find(struct op_index *index, const void *items, size_t count, size_t item_size,
	      const void *key, size_t key_size)
{
	if (__builtin_expect(3 * count >= 2 * index->cap, 0))
		op_index_grow(index, items, count, item_size, key_size);
	uint64_t hash = op_hash_key(key, key_size);
	uint32_t *slot = op_index_slot(index, items, item_size, key, key_size, hash);

	if (!*slot)
		*slot = op_index_tag(index, hash) | ((uint32_t)count + 1);
	return (*slot & (uint32_t)(index->cap - 1)) - 1;
}

/* Returns the number of the item with this key, or UINT32_MAX if there is none. */
static inline uint32_t op_index_look_up(const struct op_index *index, const void *items,
					size_t item_size, const void *key, size_t key_size)
{
	if (!index->slots)
		return UINT32_MAX;
	uint32_t *slot =
		op_index_slot(index, items, item_size, key, key_size, op_hash_key(key, key_size));

	return (*slot & (uint32_t)(index->cap - 1)) - 1;
}
#define OP_LOOK_UP(index, vec, key, key_size)                                                      \
	op_index_look_up(&(index), (vec).at, sizeof *(vec).at, key, key_size)

/* Prefetches the slot of a key that is needed soon. In a large index, cache misses dominate. */
static inline void op_index_prefetch(const struct op_index *index, const void *key, size_t key_size)
{
	if (index->slots)
		__builtin_prefetch(&index->slots[op_hash_key(key, key_size) & (index->cap - 1)]);
}

/* Gives the number of `*item` in `vec`, to which the item is appended if its key is new. */
#define OP_INTERN(index, vec, item, key_size)                                                      \
	({                                                                                         \
		uint32_t number_ = op_index_find(&(index), (vec).at, (vec).len, sizeof *(vec).at,  \
						 item, key_size);                                  \
		if (number_ == (vec).len)                                                          \
			OP_PUSH(vec, *(item));                                                     \
		number_;                                                                           \
	})

/* A set of strings, each stored once. Zeroed is empty. */
struct op_strings {
	struct op_map by_hash;
};

/*
 * Returns the set's own copy of `text`, which lives as long as the set does. Equal strings get
 * equal pointers.
 */
const char *op_strings_add(struct op_strings *strings, const char *text);
void op_strings_deinit(struct op_strings *strings);
