/* Weaving script frames into a native stack, tables of lines, and the cache of functions. */
#include "tests/unit/support.h"

#include "librecord/runtime/weave.h"

#include <ctype.h>

static uint64_t known[OP_KNOWN_SLOTS];

/*
 * Stacks are written from the leaf. Natively, L is the interpreter's loop, I its other code, X a
 * library, a digit generated code, and - a gap. A script frame is a small letter, and a group ends
 * with a dot or with its host's digit. In the result, dispatch frames are in brackets.
 */
static const struct weaving_case {
	enum op_runtime_number runtime;
	const char *native, *script;
	unsigned depth;
	bool is_cut;
	const char *woven;
} weavings[] = {
	{ OP_RUNTIME_python, "LIX", "ab.", 99, false, "ab(L)(I)X" },
	{ OP_RUNTIME_python, "IILIX", "ab.", 99, false, "a[I][I]b(L)(I)X" },
	{ OP_RUNTIME_python, "LIXILX", "a.b.", 99, false, "a(L)(I)X(I)b(L)X" },
	{ OP_RUNTIME_python, "IXILX", "a.", 99, false, "IX(I)a(L)X" },
	{ OP_RUNTIME_python, "LIXILX", "b.", 99, false, "LIX(I)b(L)X" },
	{ OP_RUNTIME_python, "XL", "a.b.", 99, true, "Xa(L)b" },
	{ OP_RUNTIME_python, "LL-LX", "a.b.c.d.", 99, false, "a(L)b(L)c-d(L)X" },
	{ OP_RUNTIME_python, "I", "ab.", 0, false, "a[I]" },
	{ OP_RUNTIME_python, "X", "ab.", 0, false, "Xa" },
	{ OP_RUNTIME_python, "LX", "abcdefghij.", 8, false, "abcde-j(L)X" },
	{ OP_RUNTIME_perl, "XILX", "a.b.", 99, false, "X(I)b(L)X" },
	{ OP_RUNTIME_python, "X", "ab.", 99, true, "X-ab" },
	{ OP_RUNTIME_v8, "X12X", "a2", 99, false, "X1a(2)X" },
	{ OP_RUNTIME_hotspot, "312IX", "ab1c2", 99, false, "a[3]b(1)c(2)IX" },
	{ OP_RUNTIME_hotspot, "I1", "a1b2", 99, true, "Ia(1)b" },
	{ OP_RUNTIME_hotspot, "I1", "b2", 99, true, "I1-b" },
};

static struct op_frame frame_for(char letter)
{
	static struct op_object library = { .kind = OP_IMAGE_ELF },
				generated = { .kind = OP_IMAGE_JIT },
				interpreter = { .kind = OP_IMAGE_ELF, .interpreter_key = 1 };

	return (struct op_frame){ letter == '-'	    ? NULL
				  : letter == 'X'   ? &library
				  : isdigit(letter) ? &generated
						    : &interpreter,
				  (uint64_t)letter };
}

static void check_weaving(const struct weaving_case *row)
{
	const struct op_build build = { 1, .hosts = { { 'L', 'M' } },
					.interpreter = {
						.runtime = (uint16_t)row->runtime,
						(uint16_t)op_runtimes[row->runtime]->frames } };
	OP_AUTO_FREE struct op_script_stack script = { 0 };
	OP_AUTO_FREE struct op_woven woven = { 0 };
	OP_AUTO_FREE struct op_buffer text = { 0 };
	struct op_frame frames[16];

	for (size_t i = 0; row->native[i]; i++)
		frames[i] = frame_for(row->native[i]);
	for (const char *at = row->script; *at; at++)
		if (islower(*at))
			OP_PUSH(script,
				{ NULL, (uint32_t)*at,
				  islower(at[1]) ? 0
						 : OP_ENDS_GROUP | op_host_bits((uint64_t)at[1]) });
	op_weave(&(struct op_weaving){ &build,
				       frames[0],
				       { frames + 1, strlen(row->native) - 1, .cut = row->is_cut },
				       &script,
				       .depth = row->depth },
		 &woven);
	OP_EACH (frame, woven) {
		char letter = (char)(frame->type == OP_FRAME_GAP ? '-' : frame->offset);

		op_put_format(&text,
			      frame->type == OP_FRAME_DISPATCH	   ? "(%c)"
			      : frame->type == OP_FRAME_BELOW_LEAF ? "[%c]"
								   : "%c",
			      letter);
	}
	assert_string_equal(op_buffer_text(&text), row->woven);
}

static void script_frames_go_inside_their_hosts(void **state)
{
	(void)state;
	for (size_t i = 0; i < OP_LEN(weavings); i++)
		check_weaving(&weavings[i]);
}

static void put_part(struct op_buffer *out, enum op_field field, unsigned width, const char *bytes,
		     size_t size)
{
	op_put(out, &(struct op_part){ (uint16_t)field, (uint16_t)width, (uint32_t)size },
	       sizeof(struct op_part));
	op_put(out, bytes, size);
	op_put(out, "\0\0\0\0\0\0\0", -size % 8);
}

/* Makes a sample of one frame, which has a definition unless `parts` is NULL. */
static struct op_buffer sample_of(uint64_t key, uint32_t position, const struct op_buffer *parts)
{
	struct op_buffer out = { 0 };

	op_put(&out, &(struct op_script_head){ .count = 1 }, sizeof(struct op_script_head));
	op_put(&out, &(struct op_script_frame){ key, position, OP_ENDS_GROUP },
	       sizeof(struct op_script_frame));
	if (parts) {
		op_put(&out,
		       &(struct op_definition){
			       key, (uint32_t)(sizeof(struct op_definition) + parts->len), 0, 10 },
		       sizeof(struct op_definition));
		op_put(&out, parts->at, parts->len);
	}
	return out;
}

static bool read_no_source(void *context, const struct op_source_text *text,
			   struct op_line_starts *starts)
{
	(void)context, (void)text, (void)starts;
	return false;
}

static struct op_script_place look_up(struct op_script_cache *cache,
				      const struct op_interpreter *interpreter,
				      struct op_buffer sample)
{
	OP_AUTO_FREE struct op_script_stack stack = { 0 };

	op_script_cache_look_up(cache,
				&(struct op_script_sample){ op_buffer_cursor(&sample), interpreter,
							    read_no_source, NULL, NULL },
				&stack);
	free(sample.at);
	return stack.len ? stack.at[0] : (struct op_script_place){ 0 };
}

#define TABLE(bytes) bytes, sizeof(bytes) - 1

/* Each function starts at line 10. */
static const struct table_case {
	enum op_runtime_number runtime;
	uint32_t version;
	const char *table;
	size_t size;
	uint32_t lines[4]; /* At the positions 0, 2, 6 and 300. */
} tables[] = {
	{ OP_RUNTIME_python, 9, TABLE("\x00\x01\x04\x02\xff\x00\x01\xfd"), { 11, 11, 13, 10 } },
	{ OP_RUNTIME_python, 10, TABLE("\x02\x01\x04\x80\x04\xff"), { 11, 0, 10, 0 } },
	{ OP_RUNTIME_python, 12, TABLE("\xd8\x04\x09\xf9\xe8\x48\x03"), { 11, 0, 111, 0 } },
	{ OP_RUNTIME_hotspot,
	  17,
	  TABLE("\xff\x00\x14\x21\xff\xd0\x06\x03\x00"),
	  { 10, 10, 11, 9 } },
	{ OP_RUNTIME_hotspot, 21, TABLE("\xff\x01\x15\x21\x00"), { 10, 10, 11, 11 } },
};

static void tables_give_lines_and_damaged_ones_do_no_harm(void **state)
{
	static const uint32_t positions[] = { 0, 2, 6, 300 };
	struct op_script_cache *cache = op_script_cache_new(known);
	uint64_t seed = 20, key = 0;

	(void)state;
	for (const struct table_case *row = tables; row < tables + OP_LEN(tables); row++) {
		struct op_interpreter interpreter = { .runtime = (uint16_t)row->runtime };
		OP_AUTO_FREE struct op_buffer parts = { 0 };

		if (row->runtime == OP_RUNTIME_python)
			interpreter.layout.python.minor = row->version;
		else
			interpreter.layout.hotspot.excluded_bytes = row->version > 19;
		put_part(&parts, OP_FIELD_NAME, 1, "f", 1);
		put_part(&parts, OP_FIELD_SIGNATURE, 0, TABLE("([[ILa/B;)V"));
		put_part(&parts, OP_FIELD_LINES, 0, row->table, row->size);
		key++;
		for (size_t i = 0; i < OP_LEN(positions); i++)
			assert_int_equal(look_up(cache, &interpreter,
						 sample_of(key, positions[i], i ? NULL : &parts))
						 .line,
					 row->lines[i]);
		for (int i = 0; i < 5000; i++) {
			OP_AUTO_FREE struct op_buffer whole =
				sample_of(random_next(&seed), 2, &parts);
			struct op_script_place place = look_up(
				cache, &interpreter, mutated(&seed, op_buffer_cursor(&whole)));

			assert_true(!place.function || *place.function->file);
		}
	}
	op_script_cache_free(cache);
}

static void a_runtimes_mark_for_no_line_is_no_line(void **state)
{
	static const uint32_t lines[][2] = { { 7, 7 }, { UINT32_MAX, 0 }, { (uint32_t)-2, 0 } };
	const struct op_interpreter interpreter = { .runtime = OP_RUNTIME_perl };
	struct op_script_cache *cache = op_script_cache_new(known);
	OP_AUTO_FREE struct op_buffer parts = { 0 };

	(void)state;
	put_part(&parts, OP_FIELD_NAME, 1, "f", 1);
	for (size_t i = 0; i < OP_LEN(lines); i++)
		assert_int_equal(
			look_up(cache, &interpreter, sample_of(1, lines[i][0], &parts)).line,
			lines[i][1]);
	op_script_cache_free(cache);
}

static void names_of_any_width_become_utf8(void **state)
{
	struct op_script_cache *cache = op_script_cache_new(known);
	OP_AUTO_FREE struct op_buffer parts = { 0 };

	(void)state;
	put_part(&parts, OP_FIELD_NAME, 1, TABLE("a\xf6"));
	put_part(&parts, OP_FIELD_NAME, 2, TABLE("\x2d\x4e\x3d\xd8\x00\xde"));
	put_part(&parts, OP_FIELD_NAME, 4, TABLE("\x00\xf6\x01\x00"));
	assert_string_equal(look_up(cache, &(struct op_interpreter){ .runtime = OP_RUNTIME_v8 },
				    sample_of(1, 0, &parts))
				    .function->name,
			    "a\u00f6\u4e2d\U0001f600\U0001f600");
	op_script_cache_free(cache);
}

/* A reader sends no definition for a key that is announced, so such a key must never be forgotten.
 */
static void the_cache_is_bounded_and_keeps_what_it_announces(void **state)
{
	const struct op_interpreter interpreter = { .runtime = OP_RUNTIME_perl };
	struct op_script_cache *cache = op_script_cache_new(memset(known, 0, sizeof known));
	OP_AUTO_FREE struct op_buffer parts = { 0 };
	char name[400];

	(void)state;
	put_part(&parts, OP_FIELD_NAME, 0, memset(name, 'x', sizeof name), sizeof name);
	for (uint64_t key = 1; key < 60000; key++)
		look_up(cache, &interpreter, sample_of(key, 1, &parts));
	assert_string_equal(look_up(cache, &interpreter, sample_of(1, 1, NULL)).function->name,
			    "[unnamed: script function]");
	assert_int_equal(known[59999], 59999);
	for (size_t i = 0; i < OP_KNOWN_SLOTS; i++)
		if (known[i])
			assert_int_equal(*look_up(cache, &interpreter, sample_of(known[i], 1, NULL))
						  .function->name,
					 'x');
	op_script_cache_free(cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(script_frames_go_inside_their_hosts),
		cmocka_unit_test(tables_give_lines_and_damaged_ones_do_no_harm),
		cmocka_unit_test(a_runtimes_mark_for_no_line_is_no_line),
		cmocka_unit_test(names_of_any_width_become_utf8),
		cmocka_unit_test(the_cache_is_bounded_and_keeps_what_it_announces),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
