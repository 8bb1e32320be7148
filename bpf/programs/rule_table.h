/*
 * The table in which the recorder gives the BPF unwinder its rules. The recorder writes it through
 * a mapping while the program reads it on every CPU, and neither takes a lock.
 *
 * The pool only grows. It holds rules, and spans: a span is its key, a count of rows, and the rows.
 * A row is an offset in the span, shifted left by OP_POOL_BITS, and the position of its rule. When
 * the pool is full, the recorder changes `generation` and starts again, and a walk that was under
 * way is thrown away.
 */
#pragma once

#include "bpf/programs/rule.h"

#define OP_POOL_BITS 19
#define OP_POOL_WORDS (1U << OP_POOL_BITS)
#define OP_INDEX_SLOTS (1U << 17)
#define OP_INDEX_WAYS 4 /* A key may be in any of this many slots in a row. */

struct op_rule_table {
	uint32_t generation;
	uint32_t depth;	      /* How many of a stack's innermost frames are sent; 0 if flat. */
	uint32_t most_ns;     /* A deep walk is cut after this long. */
	uint32_t stack_bytes; /* How much of the stack is copied when a rule is missing. */
	uint32_t one_in;      /* Only one stack in so many is walked. */
	uint32_t page_size;
	uint32_t unused[10];
	/* A slot is 0, or has the top bits of a span's key above the span's position. */
	uint32_t index[OP_INDEX_SLOTS];
	/* No position is in the last words, which let the verifier see that reads are in bounds. */
	uint64_t pool[OP_POOL_WORDS + OP_RULE_SPAN];
};

static inline uint64_t op_key_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
	return hash ^ hash >> 32;
}

/* A file's key comes from the kernel's inode, so a rule is never applied to another file. */
static inline uint64_t op_span_key(uint64_t file_key, uint64_t file_offset)
{
	return op_key_mix(file_key, file_offset / OP_RULE_SPAN);
}

/*
 * What the kernel and stat(2) both tell of a file, to check that the two mean the same one. The
 * owner is not hashed, so no user can forge the check of another's file.
 */
static inline uint64_t op_file_check(uint32_t inode, uint64_t size, uint64_t modified_seconds,
				     uint32_t uid)
{
	return (uint64_t)uid << 32 |
	       (uint32_t)op_key_mix(op_key_mix(op_key_mix(0, size), modified_seconds), inode);
}

#define OP_VDSO_KEY 1 /* This is both the key and the check of the 64-bit vDSO. */

static inline uint32_t op_first_slot(uint64_t key)
{
	return key & (OP_INDEX_SLOTS - OP_INDEX_WAYS);
}

static inline uint32_t op_index_entry(uint64_t key, uint32_t position)
{
	return (uint32_t)(key >> 32) / OP_POOL_WORDS * OP_POOL_WORDS | position;
}

/* Returns the position of a span, or 0. */
static inline __attribute__((always_inline)) uint32_t
op_table_find(const struct op_rule_table *table, uint64_t key)
{
	const volatile uint32_t *slots = &table->index[op_first_slot(key)];

	for (unsigned way = 0; way < OP_INDEX_WAYS; way++) {
		uint32_t slot = slots[way], position = slot % OP_POOL_WORDS;

		if (slot == op_index_entry(key, position) && table->pool[position] == key)
			return position;
	}
	return 0;
}
