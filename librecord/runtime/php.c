/* PHP, in builds without thread safety, which is how the command line and FPM come. */
#include "librecord/runtime/module.h"

#include "libutil/text.h"

#include <stdio.h>

#define BANNER "X-Powered-By: PHP/"

static const struct version {
	const char *name;
	struct op_php_layout layout;
} versions[] = {
#include "librecord/runtime/versions/php.inc"
};

/* No symbol holds the version, but the text of this header does. */
static bool find_banner(void *context, struct op_cursor piece, size_t size)
{
	struct op_build *build = context;
	const uint8_t *banner = memmem(piece.at, piece.left, BANNER, strlen(BANNER));

	if (!banner || banner >= piece.at + size)
		return false;
	piece = op_cursor_from(piece, (size_t)(banner - piece.at) + strlen(BANNER));
	const char *text = op_take_cstring(&piece);
	size_t length = strspn(text, "0123456789");

	if (text[length] == '.')
		length += 1 + strspn(text + length + 1, "0123456789");
	snprintf(build->version, sizeof build->version, "%.*s", (int)length, text);
	return true;
}

static enum op_verdict examine(const struct op_exports *file, struct op_build *build)
{
	struct op_extent loop = op_exports_find(file, "execute_ex");
	uint64_t globals = op_exports_find(file, "executor_globals").start;

	if (!loop.start)
		return OP_OTHER_FILE;
	op_exports_scan(file, false, find_banner, build);
	if (!*build->version)
		op_exports_scan(file, true, find_banner, build);
	for (const struct version *row = versions; globals && row < versions + OP_LEN(versions);
	     row++) {
		if (strcmp(row->name, build->version) != 0)
			continue;
		build->interpreter.layout.php = row->layout;
		build->interpreter.layout.php.globals = globals;
		op_find_hosts(file, loop, build);
		return OP_RECOGNISED;
	}
	return OP_UNRECOGNISED;
}

static void name(const struct op_described *function, struct op_buffer *name,
		 struct op_buffer *file)
{
	const char *class = function->texts[OP_FIELD_OWNER], *own = function->texts[OP_FIELD_NAME];

	op_put_format(name, "%s%s%s", class, *class ? "::" : "", *own ? own : "{main}");
	if (op_ends_with(own, "{closure}")) /* Since 8.4 its name says where it is. */
		op_put_format(name, ":%" PRIu64, function->number);
	op_put_format(file, "%s", function->texts[OP_FIELD_FILE]);
}

const struct op_runtime op_php = { "PHP",
				   (const char *const[]){ "php", NULL },
				   OP_ON_HEAP,
				   .compiles = true,
				   .positions_are_lines = true,
				   .examine = examine,
				   .name = name };
