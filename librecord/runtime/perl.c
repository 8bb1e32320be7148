/* Perl, in builds with threads, as distributions make them. */
#include "librecord/runtime/module.h"

#include "libutil/text.h"

#include <stdio.h>

static const struct version {
	unsigned minor;
	struct op_perl_layout layout;
} versions[] = {
#include "librecord/runtime/versions/perl.inc"
};

static enum op_verdict examine(const struct op_exports *file, struct op_build *build)
{
	struct op_extent loop = op_exports_find(file, "Perl_runops_standard");
	uint64_t interpreter = op_exports_find(file, "PL_curinterp").start;
	unsigned minor =
		(unsigned)op_exports_number(file, op_exports_find(file, "PL_version").start, 1);
	/* A build for debugging has more fields, and is the only kind with this function. */
	bool is_usual = op_exports_find(file, "PL_thr_key").start &&
			!op_exports_find(file, "Perl_pad_sv").start;

	if (!loop.start)
		return OP_OTHER_FILE;
	snprintf(build->version, sizeof build->version, "5.%u", minor);
	for (const struct version *row = versions;
	     is_usual && interpreter && row < versions + OP_LEN(versions); row++) {
		if (row->minor != minor)
			continue;
		build->interpreter.layout.perl = row->layout;
		build->interpreter.layout.perl.interpreter = interpreter;
		op_find_hosts(file, loop, build);
		return OP_RECOGNISED;
	}
	return OP_UNRECOGNISED;
}

static void name(const struct op_described *function, struct op_buffer *name,
		 struct op_buffer *file)
{
	const char *package = function->texts[OP_FIELD_OWNER],
		   *own = function->texts[OP_FIELD_NAME];

	op_put_format(name, "%s%s%s", package, *package ? "::" : "", *own ? own : "(top level)");
	/* A file has many anonymous subs, and each string that is evaluated gets a new number. */
	if (!strcmp(own, "__ANON__") && function->number)
		op_put_format(name, ":%" PRIu64, function->number);
	op_put_format(file, "%s",
		      op_starts_with(function->texts[OP_FIELD_FILE], "(eval ")
			      ? "(eval)"
			      : function->texts[OP_FIELD_FILE]);
}

const struct op_runtime op_perl = { "Perl",
				    (const char *const[]){ "perl", NULL },
				    OP_ON_HEAP,
				    .positions_are_lines = true,
				    .has_idle_frames = true,
				    .has_relative_paths = true,
				    .examine = examine,
				    .name = name };
