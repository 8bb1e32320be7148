/*
 * Interning for the nodes of a tree, whose keys include their parents. Stacks are long and seldom
 * fork, so most nodes come straight after their parent, and are found there. Only the others are
 * hashed, which keeps the table small enough for the CPU's caches. Zeroed is empty.
 */
#pragma once

#include "libutil/intern.h"

struct op_forks {
	struct op_fork {
		uint32_t hash, number; /* no item that is hashed has the number 0 */
	} * slots;		       /* the owner frees this */
	size_t len, cap;
};

void op_forks_grow(struct op_forks *forks);

/* As `op_index_find`. `after_parent` is the number that follows the parent's, or 0 for a root. */
static inline __attribute__((always_inline)) uint32_t
op_forks_find(struct op_forks *forks, const void *items, size_t count, size_t item_size,
	      const void *key, size_t key_size, uint32_t after_parent)
{
	if (!items || after_parent == count ||
	    !memcmp((const char *)items + after_parent * item_size, key, key_size))
		return after_parent;
	if (__builtin_expect(3 * forks->len >= 2 * forks->cap, 0))
		op_forks_grow(forks);
	uint32_t hash = (uint32_t)op_hash_key(key, key_size);

	for (size_t at = hash;; at++) {
		struct op_fork *slot = &forks->slots[at & (forks->cap - 1)];

		if (!slot->number) {
			*slot = (struct op_fork){ hash, (uint32_t)count };
			forks->len++;
			return (uint32_t)count;
		}
		if (slot->hash == hash &&
		    !memcmp((const char *)items + slot->number * item_size, key, key_size))
			return slot->number;
	}
}

/* As OP_INTERN. */
#define OP_INTERN_CHILD(forks, vec, item, key_size, after_parent)                                  \
	({                                                                                         \
		uint32_t number_ = op_forks_find(&(forks), (vec).at, (vec).len, sizeof *(vec).at,  \
						 item, key_size, after_parent);                    \
		if (number_ == (vec).len)                                                          \
			OP_PUSH(vec, *(item));                                                     \
		number_;                                                                           \
	})
