/* CPython. */
#include "librecord/runtime/module.h"

#include <stdio.h>

/* The offset of tp_basicsize, in a build that has the usual object header. */
#define TYPE_SIZE 32
#define DEBUG_COOKIE 0x7970677562656478 /* "xdebugpy" */

static const struct version {
	struct op_python_layout layout;
	/*
	 * Since 3.13, _PyRuntime starts with a table of offsets. These are the positions in it of
	 * those that may change from one bug-fix release to the next.
	 */
	uint32_t interpreters_at, next_at, threads_at;
} versions[] = {
#include "librecord/runtime/versions/python.inc"
};

/* Up to 3.10 no number is exported, but each version has added functions. */
static unsigned minor_of(const struct op_exports *file)
{
	uint64_t version = op_exports_find(file, "Py_Version").start;

	if (version)
		return op_exports_number(file, version + 3, 1) == 3
			       ? (unsigned)op_exports_number(file, version + 2, 1)
			       : 0;
	return op_exports_find(file, "PyIter_Send").start	? 10
	       : op_exports_find(file, "PyFrame_GetCode").start ? 9
	       : op_exports_find(file, "Py_RunMain").start	? 8
								: 0;
}

/* Builds without the GIL, and those that trace references, have larger objects. */
static bool has_size(const struct op_exports *file, const char *type, uint64_t size)
{
	return op_exports_number(file, op_exports_find(file, type).start + TYPE_SIZE, 8) == size;
}

static enum op_verdict examine(const struct op_exports *file, struct op_build *build)
{
	struct op_python_layout *layout = &build->interpreter.layout.python;
	uint64_t runtime = op_exports_find(file, "_PyRuntime").start;
	unsigned minor = minor_of(file);

	if (!op_exports_find(file, "PyEval_EvalFrameEx").start)
		return OP_OTHER_FILE;
	if (minor)
		snprintf(build->version, sizeof build->version, "3.%u", minor);
	for (const struct version *row = versions; row < versions + OP_LEN(versions); row++) {
		if (row->layout.minor != minor || !runtime ||
		    !has_size(file, "PyCode_Type", row->layout.code_size) ||
		    (row->threads_at && op_exports_number(file, runtime, 8) != DEBUG_COOKIE))
			continue;
		*layout = row->layout;
		layout->runtime = runtime;
		if (row->threads_at) {
			layout->runtime_interpreters = (uint32_t)op_exports_number(
				file, runtime + row->interpreters_at, 4);
			layout->interpreter_next =
				(uint32_t)op_exports_number(file, runtime + row->next_at, 4);
			layout->interpreter_threads =
				(uint32_t)op_exports_number(file, runtime + row->threads_at, 4);
		}
		op_find_hosts(file, op_exports_find(file, "_PyEval_EvalFrameDefault"), build);
		return OP_RECOGNISED;
	}
	return OP_UNRECOGNISED;
}

static void name(const struct op_described *function, struct op_buffer *name,
		 struct op_buffer *file)
{
	op_put_format(name, "%s", function->texts[OP_FIELD_NAME]);
	op_put_format(file, "%s", function->texts[OP_FIELD_FILE]);
}

/* Up to 3.9, each pair of bytes moves the position and then the line. */
static void decode_steps(struct op_cursor in, uint32_t line, struct op_line_starts *starts)
{
	uint32_t position = 0;

	OP_PUSH(*starts, { 0, line });
	while (in.left >= 2) {
		position += op_take_u8(&in);
		line += (uint32_t)(int8_t)op_take_u8(&in);
		OP_PUSH(*starts, { position, line });
	}
}

/* In 3.10, each pair is the length of a range and the change of its line; -128 means no line. */
static uint32_t decode_ranges(struct op_cursor in, uint32_t line, struct op_line_starts *starts)
{
	uint32_t position = 0;

	while (in.left >= 2) {
		uint32_t length = op_take_u8(&in);
		int8_t change = (int8_t)op_take_u8(&in);

		line += change == INT8_MIN ? 0 : (uint32_t)change;
		OP_PUSH(*starts, { position, change == INT8_MIN ? 0 : line });
		position += length;
	}
	return position;
}

/* Takes a number with six bits in each byte, and its sign in the lowest bit. */
static uint32_t take_change(struct op_cursor *in)
{
	uint32_t value = 0;

	for (unsigned shift = 0, byte = 64; byte & 64 && shift < 32; shift += 6) {
		byte = op_take_u8(in);
		value |= (byte & 63) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* Since 3.11, only an entry's first byte has its top bit set. It has a kind and a length. */
static uint32_t decode_locations(struct op_cursor in, uint32_t line, struct op_line_starts *starts)
{
	enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
	uint32_t position = 0;

	while (in.left) {
		unsigned first = op_take_u8(&in), kind = first >> 3 & 15;

		if (first < 128)
			continue;
		if (kind != NO_LOCATION)
			line += kind >= NO_COLUMNS ? take_change(&in)
				: kind > SAME_LINE ? kind - SAME_LINE
						   : 0;
		if (in.overrun)
			break;
		OP_PUSH(*starts, { position, kind == NO_LOCATION ? 0 : line });
		position += 2 * (first % 8 + 1);
	}
	return position;
}

/* A table that was too long to be sent whole gives no line beyond its end. */
static void decode_lines(const struct op_described *function, struct op_line_starts *starts)
{
	uint32_t minor = function->layout->python.minor, line = (uint32_t)function->number, end;

	if (minor < 10) {
		decode_steps(function->lines, line, starts);
		end = function->lines.left < OP_MOST_LINE_TABLE
			      ? UINT32_MAX
			      : starts->at[starts->len - 1].position;
	} else {
		end = (minor == 10 ? decode_ranges : decode_locations)(function->lines, line,
								       starts);
	}
	OP_PUSH(*starts, { end, 0 });
}

const struct op_runtime op_python = { "Python",
				      (const char *const[]){ "python", NULL },
				      OP_ON_HEAP,
				      .has_relative_paths = true,
				      .examine = examine,
				      .name = name,
				      .decode_lines = decode_lines };
