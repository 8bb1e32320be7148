/*
 * The names index: it answers as the binary does, and its codec survives damage. The files to
 * compare are this program and its C library, or else those on the command line.
 */
#include "tests/unit/support.h"

#include "libdb/ledger.h"
#include "libimage/binary.h"
#include "libimage/image.h"
#include "libimage/indexed.h"
#include "libutil/clock.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static char **given_files;

static void expect_same_symbol(struct op_symbol indexed, struct op_symbol direct, uint64_t offset)
{
	if (indexed.start != direct.start || indexed.end != direct.end ||
	    indexed.unnamed != direct.unnamed || !op_same_text(indexed.name, direct.name))
		fail_msg("at offset %#" PRIx64 " the index has %s %#" PRIx64 "-%#" PRIx64
			 ", and the file %s %#" PRIx64 "-%#" PRIx64,
			 offset, indexed.name ? indexed.name : "-", indexed.start, indexed.end,
			 direct.name ? direct.name : "-", direct.start, direct.end);
}

/* Compares both ends of each range that `walked` has one answer for. Returns how many are named. */
static size_t compare_functions(struct op_image *walked, struct op_image *indexed,
				struct op_image *direct, const struct op_elf_segment *segment)
{
	uint64_t end = segment->file_offset + segment->file_size;
	struct op_range alike;
	size_t named = 0;

	for (uint64_t offset = segment->file_offset; offset < end; offset = alike.end) {
		struct op_symbol symbol =
			op_image_symbol_around(walked, (struct op_place){ offset, 0 }, &alike);

		/* The last range of a segment is given one offset at a time. */
		if (alike.end == offset + 1 && symbol.start == symbol.end && !segment->executable)
			alike.end = OP_MIN(offset + 4096, end);
		for (int i = 0; i < 2; i++) {
			struct op_place place = { i ? alike.end - 1 : offset, 0 };

			expect_same_symbol(op_image_symbol(indexed, place),
					   op_image_symbol(direct, place), place.offset);
			assert_int_equal(op_image_address(indexed, place),
					 op_image_address(direct, place));
		}
		named += symbol.name != NULL;
	}
	return named;
}

static void compare_variables(struct op_image *indexed, struct op_image *direct,
			      const struct op_elf_file *file)
{
	struct op_variables variables;
	bool is_inside[2];

	op_variables_load(&variables, (struct op_symbol_source){ .file = file },
			  (struct op_symbol_source){ 0 });
	OP_PUSH(variables.entries,
		{ .start = variables.loaded.start, .end = variables.loaded.end });
	OP_EACH (variable, variables.entries) {
		const uint64_t addresses[] = { variable->start - 1, variable->start,
					       variable->end - 1, variable->end };

		for (size_t i = 0; i < OP_LEN(addresses); i++) {
			uint64_t offset = addresses[i] - variables.bias;

			expect_same_symbol(op_image_variable(indexed, offset, &is_inside[0]),
					   op_image_variable(direct, offset, &is_inside[1]),
					   offset);
			assert_int_equal(is_inside[0], is_inside[1]);
			assert_int_equal(op_image_data_address(indexed, offset), addresses[i]);
		}
	}
	free(variables.entries.at);
}

/* The reader for the daemon must give the same ranges as the full one. */
static void compare_ranges(int images_dir, const struct op_image_info *info)
{
	OP_AUTO_FREE struct op_function_ranges ranges = { 0 };
	OP_AUTO(op_names_deinit) struct op_names names = { 0 };

	assert_ok(op_function_ranges_read(images_dir, info, &ranges));
	assert_ok(op_names_read(images_dir, info->kept, &names));
	assert_int_equal(ranges.len, names.ranges.len);
	for (size_t i = 0; i < ranges.len; i++) {
		const struct op_named_range *range = &names.ranges.at[i];

		assert_ptr_equal(op_function_ranges_find(&ranges, range->offset), &ranges.at[i]);
		assert_ptr_equal(op_function_ranges_find(&ranges, range->offset + range->size - 1),
				 &ranges.at[i]);
		assert_ptr_not_equal(op_function_ranges_find(&ranges, range->offset + range->size),
				     &ranges.at[i]);
	}
}

static void compare_file(const char *folder, const char *path)
{
	OP_AUTO(op_binary_close) struct op_binary binary = { 0 };
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	OP_AUTO_CLOSE int dir = op_open_dir(AT_FDCWD, folder);
	OP_AUTO(op_search_deinit) struct op_search search = { .images_dir = dir };
	size_t named = 0;

	assert_ok(op_binary_open(&binary, path, NULL));
	assert_ok(op_names_encode_file(binary.file, &bytes));
	write_file(folder, "index" OP_NAMES_SUFFIX, bytes.at, bytes.len);
	/* The file beside it that is missing has the same debug link and debug file. */
	OP_AUTO_FREE char *gone = op_format("%s.gone", binary.info.path);
	struct op_image_info info = binary.info;

	info.path = gone;
	info.kept = "index";
	struct op_image *indexed = op_image_open(&info, &search);

	for (size_t i = 0; i < binary.file->layout.segment_count; i++) {
		const struct op_elf_segment *segment = &binary.file->layout.segments[i];

		named += compare_functions(binary.image, indexed, binary.image, segment);
		compare_functions(indexed, indexed, binary.image, segment);
	}
	compare_variables(indexed, binary.image, binary.file);
	compare_ranges(dir, &info);
	assert_null(op_image_problem(indexed));
	assert_non_null(strstr(op_image_code_problem(indexed), "debuginfod"));
	assert_true(named > 0);
	printf("%s: %zu named ranges in %zu bytes\n", path, named, bytes.len);
	op_image_close(indexed);
}

static void answers_as_the_file_does(void **state)
{
	OP_AUTO_FREE char *self = op_absolute_path("/proc/self/exe");
	Dl_info library;

	for (char **path = given_files; *path; path++)
		compare_file(*state, *path);
	if (*given_files)
		return;
	compare_file(*state, self);
	assert_true(dladdr((void *)getppid, &library));
	compare_file(*state, library.dli_fname);
}

static void make_up(uint64_t *seed, struct op_names *names)
{
	uint32_t offset = 0;
	uint64_t address = 0;

	names->layout = (struct op_elf){
		62, true, { 2, { 1, 2 } }, 1, .segments = { { 0, 1 << 30, 4096, true } }
	};
	for (uint64_t left = random_below(seed, 200); left; left--) {
		OP_AUTO_FREE char *name = op_format("%.*s", (int)random_below(seed, 9), "function");
		uint32_t size = 1 + (uint32_t)random_below(seed, 1000),
			 lead = (uint32_t)random_below(seed, 2);

		offset += (uint32_t)random_below(seed, 3);
		OP_PUSH(names->ranges,
			{ offset, size, lead, lead + size + (uint32_t)random_below(seed, 2),
			  op_names_add_text(names, name), (uint8_t)random_below(seed, 64) });
		offset += size;
	}
	for (uint64_t left = random_below(seed, 20); left; left--) {
		address += random_below(seed, 1ULL << 40);
		OP_PUSH(names->variables,
			{ address, address + 8, op_names_add_text(names, "data") });
	}
}

/* Changes the payload of one block, and gives it a right checksum, as a subverted helper could. */
static struct op_buffer forged(uint64_t *seed, const struct op_buffer *bytes)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	struct op_block_walk walk = { .in = op_buffer_cursor(bytes) };
	struct op_buffer out = { 0 };
	uint64_t chosen = random_below(seed, 3);

	for (struct op_block block; op_block_next(&walk, &block); chosen--) {
		OP_AUTO_FREE struct op_buffer payload =
			mutated(seed, op_block_payload(&codec, &block));

		if (chosen)
			op_put(&out, block.whole.at, block.whole.left);
		else
			op_block_put(&codec, &out, block.type, &payload, 1);
	}
	return out;
}

static void expect_sound(const struct op_names *names)
{
	uint64_t end = 0;

	OP_EACH (range, names->ranges) {
		assert_true(range->offset >= end && range->size && range->name < names->text.len);
		end = (uint64_t)range->offset + range->size;
	}
	assert_true(!names->text.len || !names->text.at[names->text.len - 1]);
}

static void round_trip_and_damage(void **state)
{
	uint64_t seed = 17, refused = 0;

	(void)state;
	for (int round = 0; round < 1000; round++) {
		OP_AUTO(op_names_deinit) struct op_names made = { 0 };
		OP_AUTO(op_names_deinit) struct op_names read = { 0 };
		OP_AUTO_FREE struct op_buffer bytes = { 0 };

		uint64_t namesake = random_below(&seed, OP_GIB);

		make_up(&seed, &made);
		for (int i = 0; i < round % 3; i++)
			op_names_add_source(&made, namesake + 9 * (uint64_t)i, i ? "b.c" : "a.c");
		assert_ok(op_names_encode(&made, &bytes));
		assert_ok(op_names_decode(op_buffer_cursor(&bytes), &read));
		assert_true(op_same_text(op_names_source_of(&read, namesake + 9), "b.c") ==
			    (round % 3 == 2));
		assert_null(op_names_source_of(&read, namesake + 1));
		assert_int_equal(read.ranges.len, made.ranges.len);
		assert_int_equal(read.variables.len, made.variables.len);
		for (size_t i = 0; i < made.ranges.len; i++)
			assert_memory_equal(&read.ranges.at[i], &made.ranges.at[i],
					    offsetof(struct op_named_range, flags) + 1);
		for (size_t i = 0; i < made.variables.len; i++)
			assert_memory_equal(&read.variables.at[i], &made.variables.at[i],
					    offsetof(struct op_named_variable, name) +
						    sizeof(uint32_t));
		expect_error(
			op_names_check(op_cursor_over(bytes.at, random_below(&seed, bytes.len))),
			"checksum");
		OP_AUTO_FREE struct op_buffer bad = forged(&seed, &bytes);

		op_names_deinit(&read);
		if (op_failed(op_names_decode(op_buffer_cursor(&bad), &read)))
			refused++;
		else
			expect_sound(&read);
	}
	assert_in_range(refused, 100, 999);
}

static void ledger_outlasts_a_restart(void **state)
{
	OP_AUTO_CLOSE int dir = op_open_dir(AT_FDCWD, *state);
	struct op_ledger *ledger = op_ledger_load(dir);

	op_ledger_add_samples(ledger, "a", 9, 50);
	op_ledger_set_copy(ledger, "a", true);
	op_ledger_set_stamp(ledger, "b", 77);
	op_ledger_save_news(ledger, dir);
	op_ledger_free(ledger);
	ledger = op_ledger_load(dir);
	OP_AUTO_FREE char *stamped = op_ledger_find_stamp(ledger, 77);

	assert_string_equal(stamped, "b");
	assert_true(op_ledger_has_copy(ledger, "a") && !op_ledger_has_copy(ledger, "b"));
	assert_float_equal(op_ledger_worth(ledger, "a"), 5, 0.01);
	op_ledger_set_original(ledger, "a", true);
	op_ledger_save(ledger, dir);
	op_ledger_free(ledger);
	ledger = op_ledger_load(dir);
	assert_float_equal(op_ledger_worth(ledger, "a"), 40, 0.1);
	op_ledger_free(ledger);
}

static void a_backoff_doubles_to_a_limit_and_is_forgotten(void **state)
{
	static const unsigned minutes[] = { 2, 4, 8, 16, 32, 64, 128, 256, 256 };
	struct op_ledger *ledger = op_ledger_load(-1);
	uint64_t now_ns = OP_SECOND;

	(void)state;
	op_ledger_add_samples(ledger, "a", 1000, 50);
	for (size_t i = 0; i < OP_LEN(minutes); i++) {
		op_ledger_note_refused(ledger, "a", now_ns);
		assert_false(op_ledger_is_displaced(ledger, "a", now_ns));
		now_ns += minutes[i] * OP_MINUTE;
		assert_false(op_ledger_may_evict(ledger, "a", now_ns - 1));
		assert_true(op_ledger_may_evict(ledger, "a", now_ns));
	}
	assert_int_equal(op_ledger_copy_bytes(ledger, "a"), 500);
	now_ns += OP_DAY;
	op_ledger_note_displaced(ledger, "a", 900, now_ns);
	assert_true(op_ledger_may_evict(ledger, "a", now_ns + 2 * OP_MINUTE));
	assert_true(op_ledger_is_displaced(ledger, "a", now_ns + 10 * OP_MINUTE - 1));
	assert_false(op_ledger_is_displaced(ledger, "a", now_ns + 10 * OP_MINUTE));
	assert_int_equal(op_ledger_copy_bytes(ledger, "a"), 900);
	op_ledger_free(ledger);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		IN_FOLDER(answers_as_the_file_does), cmocka_unit_test(round_trip_and_damage),
		IN_FOLDER(ledger_outlasts_a_restart),
		cmocka_unit_test(a_backoff_doubles_to_a_limit_and_is_forgotten)
	};

	given_files = argv + OP_MIN(argc, 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
