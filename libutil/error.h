/*
 * Errors are objects: a function returns NULL on success, or an error that the caller now owns.
 * The message says what failed and why; the remedy, if any, says what to do about it.
 */
#pragma once

#include "libutil/base.h"

struct op_error {
	char *message;
	char *remedy; /* It may be NULL. */
	int errnum;   /* The errno of the first cause, or 0. */
};

/* Returns a new error with this message. */
struct op_error *op_fail(const char *format, ...) OP_PRINTF(1) __attribute__((returns_nonnull));
/* Returns a new error with an errnum, by which a caller can recognise it. */
struct op_error *op_fail_as(int errnum, const char *format, ...) OP_PRINTF(2)
	__attribute__((returns_nonnull));
/* Returns a new error, "MESSAGE: strerror(errno)", whose errnum is errno. */
struct op_error *op_fail_errno(const char *format, ...) OP_PRINTF(1)
	__attribute__((returns_nonnull));
/* Puts "TEXT: " before the message. This and the next two return `err`, which may be NULL. */
struct op_error *op_wrap(struct op_error *err, const char *format, ...) OP_PRINTF(2);
/* Sets the remedy, in place of any earlier one. */
struct op_error *op_remedy(struct op_error *err, const char *format, ...) OP_PRINTF(2);

/* Appends advice to the remedy. An error that has no remedy is left as it is. */
struct op_error *op_add_to_remedy(struct op_error *err, const char *advice);

void op_error_free(struct op_error *err); /* Accepts NULL. */
/* Frees an error that the caller has no use for. Returns true if there was one. */
bool op_failed(struct op_error *err);

/* If `call` gives an error, this returns that error from the enclosing function. */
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

/* Formats a note and sends it. `notes` may be NULL. */
void op_note(const struct op_notes *notes, const char *format, ...) OP_PRINTF(2);
/* Sends an error that the work can survive as a note, and frees it. True if there was one. */
bool op_note_error(const struct op_notes *notes, struct op_error *err);
