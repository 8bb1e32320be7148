/*
 * Interning (intern.h) for the nodes of a trie, such as a tree of call stacks. A node's key
 * includes its parent. Stacks are long and seldom branch, so most nodes are stored straight after
 * their parent, and are found there. Only the other nodes are hashed, which keeps the table small
 * enough for the CPU's caches.
 */
#pragma once

#include "libutil/intern.h"

/* The hash table of those other nodes. A zeroed one is empty, and its owner frees `slots`. */
struct op_trie_index {
	struct op_trie_slot {
		uint32_t hash, number; /* A `number` of 0 marks an empty slot. */
	} * slots;		       /* Node 0 is never hashed. */
	size_t len, cap;
};

/* Doubles the table. Only `op_trie_index_find` needs to call it. */
void op_trie_index_grow(struct op_trie_index *index);

/*
 * Returns the number of the node with this key, or `count` if the caller must now append the node.
 * `after_parent` is the parent's number plus one, or 0 for a root.
 */
static inline __attribute__((always_inline)) uint32_t
op_trie_index_find(struct op_trie_index *index, const void *items, size_t count, size_t item_size,
		   const void *key, size_t key_size, uint32_t after_parent)
{
	if (!items || after_parent == count ||
	    !memcmp((const char *)items + after_parent * item_size, key, key_size))
		return after_parent;
	if (__builtin_expect(3 * index->len >= 2 * index->cap, 0))
		op_trie_index_grow(index);
	uint32_t hash = (uint32_t)op_hash_key(key, key_size);

	for (size_t at = hash;; at++) {
		struct op_trie_slot *slot = &index->slots[at & (index->cap - 1)];

		if (!slot->number) {
			*slot = (struct op_trie_slot){ hash, (uint32_t)count };
			index->len++;
			return (uint32_t)count;
		}
		if (slot->hash == hash &&
		    !memcmp((const char *)items + slot->number * item_size, key, key_size))
			return slot->number;
	}
}

/*
 * Gives the number of the node `*item` in `vec`, to which the node is appended if its key is new.
 */
#define OP_INTERN_CHILD(index, vec, item, key_size, after_parent)                                  \
	({                                                                                         \
		uint32_t number_ =                                                                 \
			op_trie_index_find(&(index), (vec).at, (vec).len, sizeof *(vec).at, item,  \
					   key_size, after_parent);                                \
		if (number_ == (vec).len)                                                          \
			OP_PUSH(vec, *(item));                                                     \
		number_;                                                                           \
	})
