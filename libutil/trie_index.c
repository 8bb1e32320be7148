#include "libutil/trie_index.h"

void op_trie_index_grow(struct op_trie_index *index)
{
	OP_AUTO_FREE struct op_trie_index old = *index;

	index->cap = OP_MAX(2 * old.cap, 64);
	index->slots = op_alloc(index->cap, sizeof *index->slots);
	for (size_t i = 0; i < old.cap; i++) {
		size_t at = old.slots[i].hash;

		if (!old.slots[i].number)
			continue;
		while (index->slots[at & (index->cap - 1)].number)
			at++;
		index->slots[at & (index->cap - 1)] = old.slots[i];
	}
}
