/* Ruby, as a shared library on glibc. */
#include "librecord/runtime/module.h"

#include <ctype.h>
#include <stdio.h>

#define LEAST_INSTRUCTIONS 100
#define MOST_POINTERS 1000000
#define TLS_ARGUMENT "\x66\x48\x8d\x3d" /* data16 lea N(%rip), %rdi */
#define TLS_CALL_BYTES 8

static const struct version {
	const char *name;
	struct op_ruby_layout layout;
} versions[] = {
#include "librecord/runtime/versions/ruby.inc"
};

/*
 * Since 3.3 ruby_current_ec is not exported, but rb_errinfo only loads it and returns one field.
 * Returns the address of the argument that it gives __tls_get_addr, if that field is where the row
 * says. Otherwise it returns 0.
 */
static uint64_t find_context(const struct op_exports *file, const struct op_ruby_layout *layout)
{
	const uint8_t loads[] = {
		0x48, 0x8b, 0x00, 0x48, 0x8b, 0x40, (uint8_t)layout->context_error
	};
	struct op_extent function = op_exports_find(file, "rb_errinfo");
	OP_AUTO_FREE struct op_buffer code = { 0 };

	if (!op_exports_bytes(file, function.start, function.end - function.start, &code) ||
	    !memmem(file->names.at, file->names.len, "GLIBC_", 6))
		return 0;
	const uint8_t *found = memmem(code.at, code.len, TLS_ARGUMENT, 4);
	uint64_t offset = found ? (uint64_t)(found - code.at) + 4 : UINT64_MAX;
	struct op_cursor in = op_cursor_from(op_buffer_cursor(&code), offset);
	int32_t distance = (int32_t)op_take_u32(&in);

	op_take(&in, TLS_CALL_BYTES);
	return !in.overrun && memmem(in.at, in.left, loads, 3) &&
			       memmem(in.at, in.left, loads + 3, 4)
		       ? function.start + offset + 4 + (uint64_t)(int64_t)distance
		       : 0;
}

struct pointers {
	struct op_extent code;
	struct op_addresses found;
};

static bool collect_pointers(void *context, struct op_cursor piece, size_t size)
{
	struct pointers *pointers = context;

	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = op_take_u64(&piece);

		if (word >= pointers->code.start && word < pointers->code.end)
			OP_PUSH(pointers->found, word);
	}
	return pointers->found.len > MOST_POINTERS;
}

/* The loop has no symbol, but the table of instructions has a pointer into it for each. */
static struct op_extent find_loop(const struct op_exports *file)
{
	/* The first function is the PLT, into which the GOT points. */
	uint64_t plt = op_fde_table_next(&file->functions, 0);
	struct pointers pointers = { { op_fde_table_next(&file->functions, plt),
				       op_fde_table_previous(&file->functions, UINT64_MAX) },
				     { 0 } };

	op_exports_scan(file, false, collect_pointers, &pointers);
	struct op_extent loop = op_take_busiest(file, &pointers.found, LEAST_INSTRUCTIONS);

	free(pointers.found.at);
	return loop;
}

static enum op_verdict examine(const struct op_exports *file, struct op_build *build)
{
	uint64_t version = op_exports_find(file, "ruby_api_version").start;

	if (!version)
		return OP_OTHER_FILE;
	snprintf(build->version, sizeof build->version, "%u.%u",
		 (unsigned)op_exports_number(file, version, 4),
		 (unsigned)op_exports_number(file, version + 4, 4));
	for (const struct version *row = versions; row < versions + OP_LEN(versions); row++) {
		uint64_t context =
			strcmp(row->name, build->version) ? 0 : find_context(file, &row->layout);

		if (!context)
			continue;
		build->interpreter.layout.ruby = row->layout;
		build->interpreter.layout.ruby.context_index = context;
		op_find_hosts(file, find_loop(file), build);
		return OP_RECOGNISED;
	}
	return OP_UNRECOGNISED;
}

/* A label such as "block in each" ends with its method's name, before which the class goes. */
static void name(const struct op_described *function, struct op_buffer *name,
		 struct op_buffer *file)
{
	const char *label = function->texts[OP_FIELD_NAME],
		   *class = function->texts[OP_FIELD_OWNER], *method = label;

	for (const char *in; (in = strstr(method, " in "));)
		method = in + strlen(" in ");
	/* Code outside methods has labels such as "<main>", but "<<" and "<=>" are methods. */
	bool is_method = *method != '<' || !isalpha((unsigned char)method[1]);

	/* An anonymous class is named for its address. */
	if (*class && *class != '#' && is_method)
		op_put_format(name, "%.*s%s%c%s", (int)(method - label), label, class,
			      function->number ? '.' : '#', method);
	else
		op_put_format(name, "%s", label);
	op_put_format(file, "%s", function->texts[OP_FIELD_FILE]);
}

const struct op_runtime op_ruby = {
	"Ruby",		  (const char *const[]){ "ruby", NULL }, OP_ON_HEAP,
	.compiles = true, .positions_are_lines = true,		 .examine = examine,
	.name = name
};
