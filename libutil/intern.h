/*
 * Interning: equal keys get one number, counted from zero in order of arrival.
 *
 * An `op_index` is only the hash table. The items live in an OP_VEC of the caller's, and the
 * first `key_size` bytes of each, a multiple of 8 with no padding, are its key.
 */
#pragma once

#include "libutil/map.h"

struct op_index {
	uint32_t *slots; /* an item's number plus one; the owner frees this */
	size_t cap;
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

void op_index_grow(struct op_index *index, const void *items, size_t count, size_t item_size,
		   size_t key_size);
void op_index_clear(struct op_index *index);

/* The number of the item with this key, or `count` after reserving that number for it. */
static inline __attribute__((always_inline)) uint32_t
op_index_find(struct op_index *index, const void *items, size_t count, size_t item_size,
	      const void *key, size_t key_size)
{
	if (__builtin_expect(3 * count >= 2 * index->cap, 0))
		op_index_grow(index, items, count, item_size, key_size);
	for (size_t at = op_hash_key(key, key_size);; at++) {
		uint32_t *slot = &index->slots[at & (index->cap - 1)];

		if (!*slot) {
			*slot = (uint32_t)count + 1;
			return (uint32_t)count;
		}
		if (items && !memcmp((const char *)items + (*slot - 1) * item_size, key, key_size))
			return *slot - 1;
	}
}

/* For a key that will be looked for soon: in a large index, that is mostly a wait for memory. */
static inline void op_index_prefetch(const struct op_index *index, const void *key, size_t key_size)
{
	if (index->slots)
		__builtin_prefetch(&index->slots[op_hash_key(key, key_size) & (index->cap - 1)]);
}

/* The number of `*item` in `vec`, to which it is added if its key is new. */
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

/* The set's own copy of `text`, which lives as long as the set: equal strings, equal pointers. */
const char *op_strings_add(struct op_strings *strings, const char *text);
void op_strings_deinit(struct op_strings *strings);
