/* Each quick way to find something, against the plain one. */
#include "tests/unit/support.h"

#include "libimage/binary.h"
#include "libpp/model/profile.h"
#include "libutil/trie_index.h"

#include <dlfcn.h>

static void forks_number_as_an_index_does(void **state)
{
	OP_AUTO_FREE OP_VEC(struct op_profile_node) quick = { 0 };
	OP_AUTO_FREE OP_VEC(struct op_profile_node) plain = { 0 };
	OP_AUTO_FREE struct op_trie_index trie = { 0 };
	OP_AUTO_FREE struct op_index index = { 0 };
	uint64_t seed = 3;
	uint32_t parent = 0;

	(void)state;
	for (int i = 0; i < 300000; i++) {
		if (!random_below(&seed, 12))
			parent = random_below(&seed, 2)
					 ? 0
					 : (uint32_t)random_below(&seed, plain.len + 1);
		struct op_profile_node node = { random_below(&seed, 4), 0, parent };
		uint32_t number = OP_INTERN_CHILD(trie, quick, &node, sizeof node, parent);

		assert_int_equal(OP_INTERN(index, plain, &node, sizeof node), number);
		assert_int_equal(OP_LOOK_UP(index, plain, &node, sizeof node), number);
		parent = number + 1;
	}
	assert_int_equal(OP_LOOK_UP(index, plain, &(struct op_profile_node){ .offset = 4 },
				    sizeof *plain.at),
			 UINT32_MAX);
	assert_true(trie.len > 1000 && trie.len < quick.len / 4);
}

/* Symbols of 1000 bytes, of which a part around the offset is told each time. */
static void spans_give_back_what_they_were_told(void **state)
{
	OP_AUTO(op_spans_deinit) struct op_spans spans = { 0 };
	uint64_t seed = 4, found = 0;

	(void)state;
	for (int i = 0; i < 100000; i++) {
		uint32_t image = (uint32_t)random_below(&seed, 2);
		uint64_t offset = random_below(&seed, 100000), within = offset % 1000;
		uint32_t symbol = (uint32_t)(offset / 1000 * 2 + image);
		struct op_range alike = { offset - random_below(&seed, OP_MIN(within, 30) + 1),
					  offset + 1 +
						  random_below(&seed, OP_MIN(1000 - within, 30)) };
		const struct op_span *span = op_spans_find(&spans, image, offset);

		found += span != NULL;
		if (!span)
			span = op_spans_add(&spans, image, offset, alike, symbol);
		assert_int_equal(span->symbol, symbol);
	}
	assert_true(found > 80000);
}

static void check_ranges_in(const char *path)
{
	OP_AUTO(op_binary_close) struct op_binary binary = { 0 };
	uint64_t seed = 5, wide = 0;
	struct op_range alike;

	assert_ok(op_binary_open(&binary, path, NULL));
	for (int i = 0; i < 20000; i++) {
		const struct op_elf_segment *segment =
			&binary.file->layout
				 .segments[random_below(&seed, binary.file->layout.segment_count)];
		struct op_place place = {
			segment->file_offset + random_below(&seed, segment->file_size + 64), 0
		};
		struct op_symbol symbol = op_image_symbol_around(binary.image, place, &alike);
		const uint64_t others[] = { place.offset, alike.start, alike.end - 1,
					    alike.start +
						    random_below(&seed, alike.end - alike.start) };

		assert_true(alike.start <= place.offset && place.offset < alike.end);
		for (size_t j = 0; j < OP_LEN(others); j++) {
			struct op_symbol same =
				op_image_symbol(binary.image, (struct op_place){ others[j], 0 });

			assert_true(same.name == symbol.name && same.start == symbol.start &&
				    same.unnamed == symbol.unnamed);
		}
		wide += symbol.start < symbol.end &&
			alike.end - alike.start == symbol.end - symbol.start;
	}
	assert_true(wide > 1000);
}

static void a_symbol_holds_throughout_its_range(void **state)
{
	Dl_info library;

	(void)state;
	check_ranges_in("/proc/self/exe");
	assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));
	check_ranges_in(library.dli_fname);
	assert_true(dladdr(dlsym(RTLD_DEFAULT, "cmocka_set_message_output"), &library));
	check_ranges_in(library.dli_fname);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(forks_number_as_an_index_does),
		cmocka_unit_test(spans_give_back_what_they_were_told),
		cmocka_unit_test(a_symbol_holds_throughout_its_range),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
