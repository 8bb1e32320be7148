/*
 * A hash map from a 64-bit key to a pointer that is not NULL. A zeroed map is empty. Its owner
 * frees `slots`, or calls `op_map_destroy` to release the values too.
 */
#pragma once

#include "libutil/base.h"

struct op_map_slot {
	uint64_t key;
	void *value; /* It is NULL in an empty slot. */
};

struct op_map {
	struct op_map_slot *slots;
	size_t len, cap; /* The slots in use, and all slots. `cap` is 0 or a power of two. */
};

/* Folds `word` into a hash. The hash is weak, so equal hashes do not prove that keys are equal. */
static inline uint64_t op_mix(uint64_t hash, uint64_t word)
{
	__uint128_t product = (__uint128_t)(hash ^ word ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t op_hash_bytes(const void *bytes, size_t size);

/* Returns the key's slot, or the empty one where it belongs. The map must have slots. */
static inline struct op_map_slot *op_map_slot(const struct op_map *map, uint64_t key)
{
	size_t at = op_mix(0, key) & (map->cap - 1);

	while (map->slots[at].value && map->slots[at].key != key)
		at = (at + 1) & (map->cap - 1);
	return &map->slots[at];
}

/* Returns the key's value, or NULL. */
static inline void *op_map_get(const struct op_map *map, uint64_t key)
{
	return map->len ? op_map_slot(map, key)->value : NULL;
}

/* Sets the key's value, and returns the value that this replaces, or NULL. */
void *op_map_put(struct op_map *map, uint64_t key, void *value);
/* Takes the key out, and returns its value or NULL. */
void *op_map_remove(struct op_map *map, uint64_t key);
/* Visits every value, and removes those for which `drop` is true. `drop` may free them. */
void op_map_sweep(struct op_map *map, bool (*drop)(void *value, void *context), void *context);
/* Calls `release` on every value, frees the slots, and leaves the map empty. */
void op_map_destroy(struct op_map *map, void (*release)(void *value));
