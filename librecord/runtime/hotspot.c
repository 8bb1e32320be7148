/* HotSpot, the JVM of OpenJDK. */
#include "librecord/runtime/hotspot_tables.h"

#include "libutil/text.h"

#define LONG_ENTRY 0xff

static enum op_verdict examine(const struct op_exports *file, struct op_build *build)
{
	build->tables[0] = op_exports_find(file, "gHotSpotVMStructs").start;
	build->tables[1] = op_exports_find(file, "gHotSpotVMTypes").start;
	return build->tables[0] && build->tables[1] ? OP_RECOGNISED : OP_OTHER_FILE;
}

/* Appends a class's name with dots. */
static void put_class(struct op_buffer *out, const char *name, size_t length)
{
	for (size_t i = 0; i < length; i++)
		op_put(out, name[i] == '/' ? "." : &name[i], 1);
}

/* Appends one type of a signature as Java writes it, and returns the rest of the signature. */
static const char *put_type(struct op_buffer *out, const char *signature)
{
	static const char letters[] = "BCDFIJSZV";
	static const char *const primitives[] = { "byte", "char",  "double",  "float", "int",
						  "long", "short", "boolean", "void" };
	size_t dimensions = strspn(signature, "["), length;
	const char *type = signature + dimensions, *letter = *type ? strchr(letters, *type) : NULL;

	if (letter)
		op_put_format(out, "%s", primitives[letter - letters]);
	length = letter ? 0 : strcspn(type, ";");
	put_class(out, type + 1, length - !!length);
	while (dimensions--)
		op_put_format(out, "[]");
	return type + length + !!type[length];
}

/* A class that the JVM made has a serial number and an address, which differ from run to run. */
static size_t lasting_length(const char *class)
{
	const char *lambda = strstr(class, "$$Lambda"), *address = strstr(class, "+0x");

	if (!address)
		address = strstr(class, "/0x");
	return lambda	 ? (size_t)(lambda - class) + strlen("$$Lambda")
	       : address ? (size_t)(address - class)
			 : strlen(class);
}

/* A method is spelled as in the JVM's own perf maps. Its file is under its package's directory. */
static void name(const struct op_described *function, struct op_buffer *name,
		 struct op_buffer *file)
{
	const char *class = function->texts[OP_FIELD_OWNER],
		   *signature = function->texts[OP_FIELD_SIGNATURE];
	const char *result = strchr(signature, ')');
	size_t length = lasting_length(class);
	const char *slash = memrchr(class, '/', length);

	if (result) {
		put_type(name, result + 1);
		op_put_format(name, " ");
	}
	put_class(name, class, length);
	op_put_format(name, ".%s(", function->texts[OP_FIELD_NAME]);
	for (const char *at = signature + !!*signature; *at && *at != ')';) {
		op_put_format(name, "%s", at == signature + 1 ? "" : ", ");
		at = put_type(name, at);
	}
	op_put_format(name, ")");
	if (*function->texts[OP_FIELD_FILE])
		op_put_format(file, "%.*s%s", slash ? (int)(slash + 1 - class) : 0, class,
			      function->texts[OP_FIELD_FILE]);
}

/* Takes a zigzag number in HotSpot's UNSIGNED5 coding. */
static uint32_t take_change(struct op_cursor *in, uint32_t excluded_bytes)
{
	uint32_t value = 0;

	for (unsigned i = 0, byte = 192; i < 5 && byte >= 192; i++) {
		byte = op_take_u8(in);
		value += (byte - excluded_bytes) << 6 * i;
	}
	return value >> 1 ^ -(value & 1);
}

static int compare_starts(const void *first, const void *second)
{
	const struct op_line_start *a = first, *b = second;

	return a->position != b->position ? OP_COMPARE(a->position, b->position)
					  : OP_COMPARE(a->line, b->line);
}

/* Most entries are one byte, with the changes of the bytecode's index and of the line. */
static void decode_lines(const struct op_described *function, struct op_line_starts *starts)
{
	uint32_t excluded_bytes = function->layout->hotspot.excluded_bytes;
	struct op_cursor in = function->lines;
	struct op_line_start start = { 0 };

	for (uint8_t byte; (byte = op_take_u8(&in));) {
		start.position += byte == LONG_ENTRY ? take_change(&in, excluded_bytes) : byte >> 3;
		start.line += byte == LONG_ENTRY ? take_change(&in, excluded_bytes) : byte & 7;
		OP_PUSH(*starts, start);
	}
	if (in.overrun)
		starts->len = 0;
	OP_SORT(*starts, compare_starts);
}

const struct op_runtime op_hotspot = { "Java",
				       (const char *const[]){ "libjvm", "java", NULL },
				       OP_ON_STACK_WITHOUT_POINTERS,
				       .examine = examine,
				       .complete = op_hotspot_read_tables,
				       .name = name,
				       .decode_lines = decode_lines };
