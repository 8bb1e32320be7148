/* What the benchmark's programs share: they end at the first error, and log to standard error. */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <errno.h>
#include <stdio.h>

static inline void require(struct op_error *err)
{
	if (!err)
		return;
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, err->message);
	exit(EXIT_FAILURE);
}

static inline uint64_t number_from(const char *text)
{
	uint64_t number;

	require(op_parse_size(text, &number) ? NULL : op_fail("'%s' is not a number", text));
	return number;
}

static inline void say(void *unused, const char *text)
{
	(void)unused;
	fprintf(stderr, "%s\n", text);
}

static const struct op_notes to_stderr = { say, NULL };
