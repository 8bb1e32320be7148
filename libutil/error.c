#include "libutil/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#define FORMAT_ARGUMENTS(text, format)                                                             \
	do {                                                                                       \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		if (vasprintf(&(text), format, args) < 0)                                          \
			op_out_of_memory();                                                        \
		va_end(args);                                                                      \
	} while (0)

struct op_error *op_fail(const char *format, ...)
{
	struct op_error *err = OP_NEW(struct op_error);

	FORMAT_ARGUMENTS(err->message, format);
	return err;
}

struct op_error *op_fail_as(int errnum, const char *format, ...)
{
	struct op_error *err = OP_NEW(struct op_error);

	FORMAT_ARGUMENTS(err->message, format);
	err->errnum = errnum;
	return err;
}

struct op_error *op_fail_errno(const char *format, ...)
{
	int errnum = errno;
	OP_AUTO_FREE char *what = NULL;

	FORMAT_ARGUMENTS(what, format);
	return op_fail_as(errnum, "%s: %s", what, strerror(errnum));
}

struct op_error *op_wrap(struct op_error *err, const char *format, ...)
{
	if (!err)
		return NULL;
	OP_AUTO_FREE char *what = NULL;
	OP_AUTO_FREE char *cause = err->message;

	FORMAT_ARGUMENTS(what, format);
	err->message = op_format("%s: %s", what, cause);
	return err;
}

struct op_error *op_remedy(struct op_error *err, const char *format, ...)
{
	if (!err)
		return NULL;
	free(err->remedy);
	FORMAT_ARGUMENTS(err->remedy, format);
	return err;
}

struct op_error *op_add_to_remedy(struct op_error *err, const char *advice)
{
	OP_AUTO_FREE char *remedy = op_strdup(err ? err->remedy : NULL);

	return remedy ? op_remedy(err, "%s; %s", remedy, advice) : err;
}

void op_error_free(struct op_error *err)
{
	if (!err)
		return;
	free(err->message);
	free(err->remedy);
	free(err);
}

bool op_failed(struct op_error *err)
{
	bool failed = err != NULL;

	op_error_free(err);
	return failed;
}

void op_note(const struct op_notes *notes, const char *format, ...)
{
	if (!notes || !notes->say)
		return;
	OP_AUTO_FREE char *text = NULL;

	FORMAT_ARGUMENTS(text, format);
	notes->say(notes->context, text);
}

bool op_note_error(const struct op_notes *notes, struct op_error *err)
{
	if (err)
		op_note(notes, "%s%s%s", err->message, err->remedy ? "; " : "",
			err->remedy ? err->remedy : "");
	return op_failed(err);
}
