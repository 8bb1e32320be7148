/* A radix sort of keys and positions, after which each item moves once. */
#include "libutil/base.h"

#define DIGIT_BITS 8
#define DIGITS (1U << DIGIT_BITS)
#define WORTH_A_RADIX_SORT 48

struct keyed {
	uint64_t key;
	size_t position;
};

static void insert_each(struct keyed *keys, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct keyed next = keys[i];
		size_t at = i;

		for (; at && keys[at - 1].key > next.key; at--)
			keys[at] = keys[at - 1];
		keys[at] = next;
	}
}

static void sort_by_digit(const struct keyed *in, struct keyed *out, size_t count, unsigned shift)
{
	size_t next[DIGITS + 1] = { 0 };

	for (size_t i = 0; i < count; i++)
		next[(in[i].key >> shift) % DIGITS + 1]++;
	for (size_t digit = 1; digit < DIGITS; digit++)
		next[digit] += next[digit - 1];
	for (size_t i = 0; i < count; i++)
		out[next[(in[i].key >> shift) % DIGITS]++] = in[i];
}

void op_sort_by_first_u64(void *items, size_t count, size_t size)
{
	if (count < 2)
		return;
	OP_AUTO_FREE struct keyed *both = op_alloc(count, 2 * sizeof *both);
	struct keyed *in = both, *out = both + count;
	uint64_t differing = 0;
	bool is_sorted = true;

	for (size_t i = 0; i < count; i++) {
		memcpy(&in[i].key, (char *)items + i * size, sizeof in[i].key);
		in[i].position = i;
		differing |= in[i].key ^ in->key;
		is_sorted &= !i || in[i - 1].key <= in[i].key;
	}
	if (is_sorted)
		return;
	if (count < WORTH_A_RADIX_SORT)
		insert_each(in, count);
	for (unsigned shift = 0; count >= WORTH_A_RADIX_SORT && shift < 64; shift += DIGIT_BITS) {
		if (!((differing >> shift) % DIGITS))
			continue;
		struct keyed *sorted = out;

		sort_by_digit(in, sorted, count, shift);
		out = in;
		in = sorted;
	}
	OP_AUTO_FREE char *copy = op_memdup(items, count * size);

	for (size_t i = 0; i < count; i++)
		memcpy((char *)items + i * size, copy + in[i].position * size, size);
}
