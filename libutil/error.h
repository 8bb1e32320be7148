/*
 * Errors are objects: a function returns NULL on success, or an error that the caller now owns.
 * The message says what failed and why; the remedy, if any, says what to do about it.
 */
#pragma once

#include "libutil/base.h"

struct op_error {
	char *message;
	char *remedy; /* may be NULL */
	int errnum;   /* the errno at its root, or 0 */
};

struct op_error *op_fail(const char *format, ...) OP_PRINTF(1) __attribute__((returns_nonnull));
/* One that a caller can tell by its errnum. */
struct op_error *op_fail_as(int errnum, const char *format, ...) OP_PRINTF(2)
	__attribute__((returns_nonnull));
/* "MESSAGE: strerror(errno)". */
struct op_error *op_fail_errno(const char *format, ...) OP_PRINTF(1)
	__attribute__((returns_nonnull));
/* These two change `err` and return it. NULL stays NULL. */
struct op_error *op_wrap(struct op_error *err, const char *format, ...) OP_PRINTF(2);
struct op_error *op_remedy(struct op_error *err, const char *format, ...) OP_PRINTF(2);

/* Likewise. An error with no remedy is left without. */
struct op_error *op_add_to_remedy(struct op_error *err, const char *advice);

void op_error_free(struct op_error *err); /* Accepts NULL. */
/* Frees an error that the caller has no use for. True if there was one. */
bool op_failed(struct op_error *err);

#define OP_TRY(call)                                                                               \
	do {                                                                                       \
		struct op_error *tried_ = (call);                                                  \
		if (tried_)                                                                        \
			return tried_;                                                             \
	} while (0)

/* Where a library sends what the user should know but that is no failure. `say` may be NULL. */
struct op_notes {
	void (*say)(void *context, const char *text);
	void *context;
};

void op_note(const struct op_notes *notes, const char *format, ...) OP_PRINTF(2);
/* Passes on an error that the work can survive, and frees it. True if there was one. */
bool op_note_error(const struct op_notes *notes, struct op_error *err);
