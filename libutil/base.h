/*
 * What every file needs: scope-bound clean-up, allocation and growable arrays.
 *
 * Allocation never returns NULL, and the caller frees the result with free(). Sizes that come from
 * outside are checked against a limit first, so running out of memory is not an input error. It
 * aborts the process, unless the thread has set a handler.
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
/* Gives -1, 0 or 1, as a sort's comparison function must. */
#define OP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define OP_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define OP_QUOTE(words) #words
/* Gives the value of a macro as a string literal. */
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

/* Frees the pointer at this address. It suits an OP_VEC too, whose first member is its pointer. */
void op_free_at(void *pointer_to_pointer);
/* Closes `*fd` unless it is negative, leaves -1 there, and preserves errno. */
void op_close_at(int *fd);
/* Returns `*fd` and leaves -1 there, so that the caller becomes the descriptor's owner. */
int op_take_fd(int *fd);

/* If a thread sets this handler, it is called in place of abort(). It must not return. */
extern _Thread_local void (*op_on_out_of_memory)(void);
_Noreturn void op_out_of_memory(void);

/* Returns zeroed memory for `count` items. */
void *op_alloc(size_t count, size_t size);
/* Resizes an array, as reallocarray does. New items are not zeroed. */
void *op_resize(void *old, size_t count, size_t size);
/* Returns a copy of the bytes, followed by a NUL. */
void *op_memdup(const void *bytes, size_t size);
/* Returns a copy of the string, or NULL if `text` is NULL. */
char *op_strdup(const char *text);
/* Returns a new string, formatted as by printf. */
char *op_format(const char *format, ...) OP_PRINTF(1);
#define OP_NEW(type) ((type *)op_alloc(1, sizeof(type)))

/*
 * A growable array, with `len` items in use and room for `cap`. A zeroed one is empty, and
 * `free(vec.at)` releases it. Growing moves the items. The macros below accept any structure with
 * these three members.
 */
#define OP_VEC(type)                                                                               \
	struct {                                                                                   \
		type *at;                                                                          \
		size_t len, cap;                                                                   \
	}
/* Makes room for `wanted` items in all, and leaves `len` as it is. */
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
/* Loops with `item` pointing at each item in turn. The body must not grow the array. */
#define OP_EACH(item, vec)                                                                         \
	for (__typeof__(*(vec).at) *item = (vec).at; item && item < (vec).at + (vec).len; item++)
#define OP_SORT(vec, compare)                                                                      \
	((vec).len ? qsort((vec).at, (vec).len, sizeof *(vec).at, compare) : (void)0)

/* Reallocates an array for OP_RESERVE, to `wanted` items or more, and updates `*cap`. */
void *op_grow(void *items, size_t *cap, size_t wanted, size_t size);

/*
 * Searches an array that is sorted by a uint64_t key, which is each item's first member. Returns
 * how many items have a key of at most `key`. If the keys are the starts of address ranges, only
 * the last of those items can contain the address `key`.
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
/*
 * Sorts an array by each item's first member, a uint64_t. Items with equal keys keep their order.
 */
void op_sort_by_first_u64(void *items, size_t count, size_t size);
#define OP_SORT_BY_KEY(vec) op_sort_by_first_u64((vec).at, (vec).len, sizeof *(vec).at)
