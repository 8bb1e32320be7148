#include "libutil/intern.h"

void op_index_grow(struct op_index *index, const void *items, size_t count, size_t item_size,
		   size_t key_size)
{
	free(index->slots);
	for (index->cap = OP_MAX(index->cap, 64); 3 * count >= 2 * index->cap;)
		index->cap *= 2;
	index->slots = op_alloc(index->cap, sizeof *index->slots);
	for (size_t i = 0; i < count; i++) {
		uint64_t hash = op_hash_key((const char *)items + i * item_size, key_size);
		size_t at = hash;

		while (index->slots[at & (index->cap - 1)])
			at++;
		index->slots[at & (index->cap - 1)] = op_index_tag(index, hash) | ((uint32_t)i + 1);
	}
}

void op_index_clear(struct op_index *index)
{
	if (index->slots)
		memset(index->slots, 0, index->cap * sizeof *index->slots);
}

const char *op_strings_add(struct op_strings *strings, const char *text)
{
	for (uint64_t key = op_hash_bytes(text, strlen(text));; key++) {
		char *found = op_map_get(&strings->by_hash, key);

		if (!found) {
			found = op_strdup(text);
			op_map_put(&strings->by_hash, key, found);
		}
		if (!strcmp(found, text))
			return found;
	}
}

void op_strings_deinit(struct op_strings *strings)
{
	op_map_destroy(&strings->by_hash, free);
}
