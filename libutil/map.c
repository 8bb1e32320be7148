#include "libutil/map.h"

uint64_t op_hash_bytes(const void *bytes, size_t size)
{
	const char *at = bytes;
	uint64_t hash = size, word;

	for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
		memcpy(&word, at, sizeof word);
		hash = op_mix(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | (uint8_t)*at++;
	return op_mix(hash, word);
}

static void rehash(struct op_map *map, size_t cap)
{
	struct op_map old = *map;

	map->slots = op_alloc(cap, sizeof *map->slots);
	map->cap = cap;
	for (size_t i = 0; i < old.cap; i++)
		if (old.slots[i].value)
			*op_map_slot(map, old.slots[i].key) = old.slots[i];
	free(old.slots);
}

void *op_map_put(struct op_map *map, uint64_t key, void *value)
{
	if (2 * map->len >= map->cap)
		rehash(map, map->cap ? 2 * map->cap : 16);
	struct op_map_slot *slot = op_map_slot(map, key);
	void *old = slot->value;

	*slot = (struct op_map_slot){ key, value };
	map->len += !old;
	return old;
}

void *op_map_remove(struct op_map *map, uint64_t key)
{
	void *value = op_map_get(map, key);

	if (!value)
		return NULL;
	size_t at = (size_t)(op_map_slot(map, key) - map->slots);

	map->slots[at].value = NULL;
	map->len--;
	/* A search would stop at the gap, so the entries behind it are placed again. */
	while (map->slots[at = (at + 1) & (map->cap - 1)].value) {
		struct op_map_slot moved = map->slots[at];

		map->slots[at].value = NULL;
		*op_map_slot(map, moved.key) = moved;
	}
	return value;
}

void op_map_sweep(struct op_map *map, bool (*drop)(void *value, void *context), void *context)
{
	size_t before = map->len;

	for (size_t i = 0; i < map->cap; i++) {
		if (map->slots[i].value && drop(map->slots[i].value, context)) {
			map->slots[i].value = NULL;
			map->len--;
		}
	}
	if (map->len != before)
		rehash(map, map->cap > 16 && 8 * map->len < map->cap ? map->cap / 2 : map->cap);
}

void op_map_destroy(struct op_map *map, void (*release)(void *value))
{
	for (size_t i = 0; i < map->cap; i++)
		if (map->slots[i].value)
			release(map->slots[i].value);
	free(map->slots);
	*map = (struct op_map){ 0 };
}
