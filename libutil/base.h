/*
 * What every file needs: scope-bound clean-up, allocation and growable arrays.
 *
 * Allocation never returns NULL. Sizes that come from outside are checked against a limit first,
 * so running out of memory is not an input error, and it aborts, unless the thread has a way out.
 */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define OP_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define OP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OP_MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for sort functions. */
#define OP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define OP_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define OP_QUOTE(words) #words
#define OP_TEXT_OF(macro) OP_QUOTE(macro)
#define OP_KIB ((uint64_t)1024)
#define OP_MIB (1024 * OP_KIB)
#define OP_GIB (1024 * OP_MIB)

static inline uint64_t op_distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

/* Calls `release(&variable)` when the variable leaves its scope. */
#define OP_AUTO(release) __attribute__((cleanup(release), unused))
#define OP_AUTO_FREE OP_AUTO(op_free_at)
#define OP_AUTO_CLOSE OP_AUTO(op_close_at)

void op_free_at(void *pointer_to_pointer); /* Also frees an OP_VEC, whose pointer comes first. */
void op_close_at(int *fd);		   /* Leaves -1 and keeps errno. Accepts -1. */
int op_take_fd(int *fd);		   /* Moves a descriptor out, leaving -1. */

/* If it is set, it is called in place of abort(), and must not return. */
extern _Thread_local void (*op_way_out)(void);
_Noreturn void op_out_of_memory(void);

void *op_alloc(size_t count, size_t size); /* Zeroed. */
void *op_resize(void *old, size_t count, size_t size);
void *op_memdup(const void *bytes, size_t size); /* With a NUL after the copy. */
char *op_strdup(const char *text);		 /* NULL for NULL. */
char *op_format(const char *format, ...) OP_PRINTF(1);
#define OP_NEW(type) ((type *)op_alloc(1, sizeof(type)))

/* A growable array. Zeroed is empty; `free(vec.at)` releases it. Growing moves the items. */
#define OP_VEC(type)                                                                               \
	struct {                                                                                   \
		type *at;                                                                          \
		size_t len, cap;                                                                   \
	}
#define OP_RESERVE(vec, wanted)                                                                    \
	((wanted) > (vec).cap                                                                      \
		 ? (void)((vec).at = op_grow((vec).at, &(vec).cap, (wanted), sizeof *(vec).at))    \
		 : (void)0)
#define OP_PUSH(vec, ...)                                                                          \
	do {                                                                                       \
		__typeof__(*(vec).at) pushed_ = __VA_ARGS__;                                       \
		OP_RESERVE(vec, (vec).len + 1);                                                    \
		if (!(vec).at) /* static analysers cannot tell */                                  \
			__builtin_unreachable();                                                   \
		(vec).at[(vec).len++] = pushed_;                                                   \
	} while (0)
/* Lengthens the array with zeroed items, if it is shorter than `wanted`. */
#define OP_EXTEND(vec, wanted)                                                                     \
	do {                                                                                       \
		size_t wanted_ = (wanted);                                                         \
		if (wanted_ > (vec).len) {                                                         \
			OP_RESERVE(vec, wanted_);                                                  \
			memset((vec).at + (vec).len, 0, (wanted_ - (vec).len) * sizeof *(vec).at); \
			(vec).len = wanted_;                                                       \
		}                                                                                  \
	} while (0)
/* `item` points at each in turn. The body must not grow the array. */
#define OP_EACH(item, vec)                                                                         \
	for (__typeof__(*(vec).at) *item = (vec).at; item && item < (vec).at + (vec).len; item++)
#define OP_SORT(vec, compare)                                                                      \
	((vec).len ? qsort((vec).at, (vec).len, sizeof *(vec).at, compare) : (void)0)

void *op_grow(void *items, size_t *cap, size_t wanted, size_t size);

/*
 * In an array sorted by a uint64_t that is each item's first member: how many items have a key
 * that is at most `key`. The last of those is the one that may contain an address.
 */
static inline size_t op_count_up_to(const void *items, size_t count, size_t size, uint64_t key)
{
	size_t low = 0;

	if (!items)
		return 0;
	while (count) {
		size_t half = count / 2;

		if (*(const uint64_t *)((const char *)items + (low + half) * size) <= key) {
			low += half + 1;
			count -= half + 1;
		} else {
			count = half;
		}
	}
	return low;
}
#define OP_COUNT_UP_TO(vec, key) op_count_up_to((vec).at, (vec).len, sizeof *(vec).at, key)
/* Sorts such an array. Items with equal keys keep their order. */
void op_sort_by_first_u64(void *items, size_t count, size_t size);
#define OP_SORT_BY_KEY(vec) op_sort_by_first_u64((vec).at, (vec).len, sizeof *(vec).at)
