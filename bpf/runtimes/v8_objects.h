/* The part of v8.c that reads functions and strings from V8's heap. */
#pragma once

#include "bpf/runtimes/reader.h"

/*
 * A pointer to an object is its address plus one, and a small integer is in the upper half of a
 * word. These offsets are from such a pointer, and are the same in all versions.
 */
#define MAP_TYPE 11
#define ARRAY_LENGTH 7
#define ARRAY_DATA 15
#define STRING_LENGTH 11
#define STRING_DATA 15	 /* Here are the characters, or the first string that this one refers to. */
#define STRING_SECOND 23 /* A concatenation's second part, a slice's offset, or external data. */
#define SCOPE_LOCAL_COUNT 23
/* These are bits of a string's type. */
#define LAST_STRING_TYPE 127
#define IS_ONE_BYTE 8
#define IS_UNCACHED 16
enum { SEQUENTIAL, CONCATENATED, EXTERNAL, SLICED, THIN = 5, FORM_MASK = 7 };
/* These are flags of a scope. */
#define HAS_CLASS_VARIABLE (1 << 10)
#define HAS_FUNCTION_NAME (3 << 12)
#define HAS_INFERRED_NAME (1 << 14)
#define MOST_INLINE_NAMES 75 /* With so many variables, a scope keeps their names in a table. */

#define MOST_PIECES 16
#define SCAN_BYTES 1024
#define TABLE_CHUNK 256
#define FOUND_CODES 256

struct state {
	__u64 pending[MOST_PIECES]; /* The parts of a string that are yet to be added. */
	__u32 pending_count, field;
	bool has_failed;
	struct op_source_text text; /* The result of `find_characters`. */

	__u64 function; /* See `read_frame`. */
	struct op_kernel_mapping mapping;
	__u64 scan, pc, code;
	/*
	 * These say where code was found for a part of the address space, and are checked at each
	 * use.
	 */
	__u64 found[FOUND_CODES];
	__u64 words[SCAN_BYTES / 8];

	/* These fields are for decoding a table of source positions. */
	__u64 table, table_end, number, shift, position, best;
	__s64 offset, wanted;
	bool is_at_position;
	__u8 chunk[TABLE_CHUNK];
	__u64 data;	 /* The deoptimization data of `code`. */
	__u8 header[64]; /* A copy of the start of `code`. */
};

static __always_inline __u64 field_of(__u64 object, __u64 offset)
{
	return word_at(object + offset - 1);
}

static __always_inline __s32 small_at(__u64 address)
{
	return (__s32)u32_at(address + 4);
}

static __always_inline __u64 item_of(__u64 array, __u64 index)
{
	return word_at(array + ARRAY_DATA + 8 * index);
}

/* Returns an object's instance type, or -1. The collector may have left a forwarding address. */
static __always_inline int type_of(__u64 object)
{
	__u64 map = object & 1 ? word_at(object - 1) : 0;

	if (map && !(map & 1))
		map = word_at(map);
	return map & 1 ? u16_at(map + MAP_TYPE) : -1;
}

/* The collector may forward a concatenation to its only part, which has another form. */
static __always_inline __u64 after_move(__u64 object)
{
	__u64 map = word_at(object - 1);

	return map && !(map & 1) ? map + 1 : object;
}

static __always_inline bool is_string(__u64 object)
{
	return (__u32)type_of(object) <= LAST_STRING_TYPE;
}

/*
 * Puts in `state->text` where a string's characters are, or returns 0 if they are not in one run.
 */
__noinline int find_characters(__u64 string)
{
	LOOK_UP;
	__u64 skipped = 0;

	state->text.length = u32_at(string + STRING_LENGTH);
	for (int i = 0; i < 3; i++) {
		string = after_move(string);
		__u32 type = type_of(string), form = type & FORM_MASK;

		if (type > LAST_STRING_TYPE || (form == EXTERNAL && type & IS_UNCACHED) ||
		    (form == CONCATENATED &&
		     u32_at(word_at(string + STRING_SECOND) + STRING_LENGTH)))
			return 0;
		if (form == SEQUENTIAL || form == EXTERNAL) {
			state->text.width = type & IS_ONE_BYTE ? 1 : 2;
			state->text.address = skipped * state->text.width +
					      (form == EXTERNAL ? word_at(string + STRING_SECOND)
								: string + STRING_DATA);
			return 1;
		}
		skipped += form == SLICED ? small_at(string + STRING_SECOND) : 0;
		string = word_at(string + STRING_DATA);
	}
	return 0;
}

ROUND(add_piece)
{
	LOOK_UP;
	__u64 string = after_move(state->pending[masked(--state->pending_count, MOST_PIECES)]);

	if (find_characters(string)) {
		state->has_failed = !add_text(state->field, state->text.width, state->text.address,
					      (__u64)state->text.length * state->text.width);
	} else if ((type_of(string) & (~LAST_STRING_TYPE | FORM_MASK)) == CONCATENATED &&
		   state->pending_count + 2 <= MOST_PIECES) {
		state->pending[masked(state->pending_count++, MOST_PIECES)] =
			word_at(string + STRING_SECOND);
		state->pending[masked(state->pending_count++, MOST_PIECES)] =
			word_at(string + STRING_DATA);
	} else {
		state->has_failed = true;
	}
	return state->has_failed || !state->pending_count;
}

/* What is not a string adds nothing. */
__noinline int add_string(enum op_field field, __u64 string)
{
	LOOK_UP;
	if (!is_string(string))
		return 1;
	state->pending[0] = string;
	state->pending_count = 1;
	state->field = field;
	repeat(2 * MOST_PIECES, add_piece);
	return !state->has_failed && !state->pending_count;
}

/* Positions count characters, so the recorder reads the text to find where its lines start. */
__noinline int add_source(__u64 source_script)
{
	LOOK_UP;
	struct op_source_text *text = &state->text;

	if (!find_characters(field_of(source_script, layout->script_source)))
		return 0;
	__u64 size = (__u64)text->length * text->width;

	text->key = op_key_mix(
		op_key_mix(space->thread.process_key, field_of(source_script, layout->script_id)),
		size);
	__builtin_memset(text->start, 0, sizeof text->start);
	size = size < sizeof text->start ? size : sizeof text->start;
	barrier_var(size);
	/* The text of node's own modules is in its binary, and may never have been paged in. */
	if (size <= sizeof text->start &&
	    bpf_probe_read_user(text->start, size, (void *)text->address))
		note_absent(script, text->address);
	return add_bytes(OP_FIELD_SOURCE, 0, __builtin_offsetof(struct state, text), sizeof *text,
			 true);
}

/* A function that has been compiled has its names in its scope, after the variables. */
__noinline int describe_function(__u64 shared)
{
	LOOK_UP;
	__u64 scope = field_of(shared, layout->shared_name),
	      source = field_of(shared, layout->shared_script);

	if (type_of(shared) != layout->shared_type || type_of(scope) != layout->scope_type ||
	    type_of(source) != layout->script_type)
		return 0;
	__u32 flags = u32_at(scope + layout->scope_flags - 1),
	      count = small_at(scope + SCOPE_LOCAL_COUNT);
	__u64 at = scope + layout->scope_variables - 1 +
		   8ULL * (count + (count < MOST_INLINE_NAMES ? count : 1)) +
		   (flags & HAS_CLASS_VARIABLE ? 8 : 0);
	__u64 name = flags & HAS_FUNCTION_NAME ? word_at(at) : 0;

	at += flags & HAS_FUNCTION_NAME ? 16 : 0;
	if (flags & HAS_INFERRED_NAME && (!is_string(name) || !u32_at(name + STRING_LENGTH)))
		name = word_at(at);
	at += flags & HAS_INFERRED_NAME ? 8 : 0;
	__u32 start = small_at(layout->scope_start ? scope + layout->scope_start - 1 : at);

	open_definition(start | (__u64)small_at(source + layout->script_line_offset - 1) << 32);
	if (!add_string(OP_FIELD_NAME, name) ||
	    !add_string(OP_FIELD_FILE, field_of(source, layout->script_name)))
		return 0;
	add_source(source);
	return 1;
}
