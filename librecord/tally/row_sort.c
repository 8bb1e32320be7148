/*
 * This is a radix sort of its own, and not libutil's, because a row has two keys. Every sample
 * passes through it, so it works in the caller's scratch space.
 */
#include "librecord/tally/row_sort.h"

#define DIGIT_BITS 9
#define DIGITS (1U << DIGIT_BITS)
#define WORTH_A_RADIX_SORT 96

static int compare_rows(const void *first, const void *second)
{
	const struct op_row *a = first, *b = second;

	return a->offset != b->offset ? OP_COMPARE(a->offset, b->offset)
				      : OP_COMPARE(a->caller, b->caller);
}

static inline size_t digit_of(const struct op_row *row, bool of_offset, unsigned shift)
{
	return ((of_offset ? row->offset : row->caller) >> shift) % DIGITS;
}

/*
 * Sorts `*from` by one field. `differing` has the bits in which the rows differ, and other bits are
 * skipped. Each pass swaps the two pointers, so the result is in `*from`.
 */
static inline void sort_by(struct op_row **from, struct op_row **to, size_t count, bool of_offset,
			   uint64_t differing)
{
	for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
		uint32_t next[DIGITS + 1] = { 0 };
		struct op_row *in = *from, *out = *to;

		shift += (unsigned)__builtin_ctzll(differing >> shift);
		for (size_t i = 0; i < count; i++)
			next[digit_of(&in[i], of_offset, shift) + 1]++;
		for (size_t digit = 1; digit < DIGITS; digit++)
			next[digit] += next[digit - 1];
		for (size_t i = 0; i < count; i++)
			out[next[digit_of(&in[i], of_offset, shift)]++] = in[i];
		*from = out;
		*to = in;
	}
}

size_t op_rows_sort_and_merge(struct op_row *rows, struct op_row *spare, size_t count)
{
	struct op_row *sorted = rows;
	uint64_t offsets = 0, callers = 0;
	size_t merged = 0;

	if (count < WORTH_A_RADIX_SORT) {
		qsort(rows, count, sizeof *rows, compare_rows);
	} else {
		for (size_t i = 1; i < count; i++) {
			offsets |= rows[i].offset ^ rows->offset;
			callers |= rows[i].caller ^ rows->caller;
		}
		sort_by(&sorted, &spare, count, false, callers);
		sort_by(&sorted, &spare, count, true, offsets);
	}
	for (size_t i = 0; i < count; i++) {
		if (merged && rows[merged - 1].offset == sorted[i].offset &&
		    rows[merged - 1].caller == sorted[i].caller) {
			rows[merged - 1].samples += sorted[i].samples;
			rows[merged - 1].weight += sorted[i].weight;
		} else {
			rows[merged++] = sorted[i];
		}
	}
	return merged;
}
