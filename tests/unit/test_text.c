/* Numbers, escapes, varints, specifications and demangling. */
#include "tests/unit/support.h"

#include "libconfig/syntax.h"
#include "libimage/demangle.h"
#include "libimage/spelling.h"
#include "libpp/query/spec.h"

#include <locale.h>

static void numbers_as_people_type_them(void **state)
{
	static const struct {
		const char *text;
		uint64_t size; /* 0 if it is refused */
	} cases[] = { { "4096", 4096 },
		      { " 32k ", 32768 },
		      { "32 KB", 32768 },
		      { "1MiB\r", OP_MIB },
		      { "0x10", 16 },
		      { "1_000", 1000 },
		      { "", 0 },
		      { "-1", 0 },
		      { "1.5k", 1536 },
		      { "1,5 GB", 3 * OP_GIB / 2 },
		      { "1,000M", 0 },
		      { "1.5", 0 },
		      { "99999999999999999999", 0 },
		      { "17179869184G", 0 } };
	uint64_t size;

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++)
		assert_int_equal(op_parse_size(cases[i].text, &size) ? size : 0, cases[i].size);
}

static void varints_come_back(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (int i = 0; i < 10000; i++) {
		OP_AUTO_FREE struct op_buffer out = { 0 };
		uint64_t value = random_next(&seed);

		value >>= random_below(&seed, 64);
		op_put_varint(&out, value);
		op_put_delta(&out, -value);
		struct op_cursor in = op_buffer_cursor(&out);

		assert_int_equal(op_take_varint(&in), value);
		assert_int_equal(op_take_delta(&in), -value);
		assert_false(in.left || in.overrun);
	}
}

static void printable_text_is_utf8_without_controls(void **state)
{
	static const char sample[] =
		"a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\xe2\x80\xa8\xc2\x9b\x1b";
	OP_AUTO_FREE char *known = op_printable(sample);
	uint64_t seed = 2;

	(void)state;
	assert_string_equal(known,
			    "a\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\\xe2\\x80\\xa8\\xc2\\x9b\\x1b");
	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int i = 0; i < 20000; i++) {
		OP_AUTO_FREE struct op_buffer raw =
			mutated(&seed, op_cursor_over(sample, sizeof sample - 1));
		OP_AUTO_FREE char *text = op_printable(op_buffer_text(&raw));
		wchar_t wide[4 * sizeof sample];
		size_t length = mbstowcs(wide, text, OP_LEN(wide));

		assert_true(length < OP_LEN(wide));
		for (size_t at = 0; at < length; at++)
			assert_true(wide[at] >= 0x20 && (wide[at] < 0x7f || wide[at] >= 0xa0));
	}
}

static void cgroup_terms(void **state)
{
	static const struct {
		const char *term;
		bool matches;
	} cases[] = { { "cgroup:db.service", true },
		      { "cgroup:/system.slice", true },
		      { "CGROUP:system.slice/db*", true },
		      { "cgroup:*db*", true },
		      { "cgroup:x, main", true },
		      { "cgroup:db", false },
		      { "cgroup:/", false } };

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO(op_spec_deinit) struct op_spec spec = { 0 };
		OP_AUTO_LIST struct op_list words = { 0 };
		bool compares;

		op_list_add(&words, cases[i].term);
		assert_ok(op_spec_parse(&words, &spec, NULL, &compares));
		assert_int_equal(op_term_has_cgroup(&spec.terms[OP_TAG_CGROUP],
						    "/system.slice/db.service/main"),
				 cases[i].matches);
	}
}

static void damaged_specifications_and_settings_are_explained(void **state)
{
	static const char sample[] =
		"a,b cpu:0-3 { session:x tid:all } { event:c\\,d }\nevent=cycles\r\n#\n";
	uint64_t seed = 3;

	(void)state;
	for (int i = 0; i < 5000; i++) {
		OP_AUTO_FREE struct op_buffer text =
			mutated(&seed, op_cursor_over(sample, sizeof sample - 1));
		OP_AUTO(op_spec_deinit) struct op_spec spec = { 0 };
		OP_AUTO(op_spec_deinit) struct op_spec older = { 0 };
		OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };
		OP_AUTO_LIST struct op_list words = { 0 };
		char *rest = op_buffer_text(&text), *line = op_next_line(&rest);
		bool compares;

		op_list_split(&words, line ? line : "", ' ');
		struct op_error *err = op_spec_parse(&words, &spec, &older, &compares);

		assert_true(!err || err->remedy);
		op_error_free(err);
		err = op_settings_from_text(&settings, rest ? rest : "", "file");
		assert_true(!err || op_starts_with(err->message, "line "));
		op_error_free(err);
	}
}

static void demangling(void **state)
{
	static const char *const cases[][2] = {
		{ "_ZN3foo3barEi", "foo::bar(int)" },
		{ "_ZN3foo3barEi@plt", "foo::bar(int)@plt" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
		{ "_RNvNtCs1234_5crate3sub3run", "crate::sub::run" },
		{ "_Zbroken", "_Zbroken" },
		{ "JS:*f file@2", "JS:*f file@2" },
	};
	OP_AUTO_FREE struct op_buffer name = { 0 };

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO_FREE char *text = op_demangle(cases[i][0], OP_DEMANGLE_NORMAL);

		assert_string_equal(text, cases[i][1]);
	}
	OP_AUTO_FREE char *smart = op_demangle("_Z1fRKSt6vectorIiSaIiEERKSaIcE", OP_DEMANGLE_SMART);

	assert_string_equal(smart, "f(vector<int> const&, allocator<char> const&)");
	op_put_format(&name, "_ZN");
	for (int i = 0; i < 200; i++)
		op_put_format(&name, "24namespace_number_%07d", i);
	op_put_format(&name, "3runEv");
	OP_AUTO_FREE char *long_name = op_demangle(op_buffer_text(&name), OP_DEMANGLE_NORMAL);

	assert_true(op_ends_with(long_name, "_0000199::run()"));

	/* Each parameter is a pair of the one before, so the text would take terabytes. */
	name.len = 0;
	op_put_format(&name, "_Z1f1pIiiES_IS0_S0_E");
	for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
		op_put_format(&name, "S_IS%c_S%c_E", *digit, *digit);
	OP_AUTO_FREE char *bomb = op_demangle(op_buffer_text(&name), OP_DEMANGLE_NORMAL);

	assert_string_equal(bomb, op_buffer_text(&name));
}

static void other_languages_are_respelled(void **state)
{
	static const char *const cases[][2] = {
		{ "__solver_MOD_step", "solver::step" },
		{ "SHAPES$_$TBOX_$__$$_AREA$LONGINT$$DOUBLE", "SHAPES.TBOX.AREA(LONGINT)" },
		{ "P$MAIN_$$_SPIN", "MAIN.SPIN" },
		{ "camlStdlib__List__map_462", "Stdlib.List.map" },
		{ "camlMain.fun_88", "Main.fun_88" },
		{ "_ada_shapes__area", "shapes.area" },
		{ "base_GHCziList_zdwlenAcc_info", "GHC.List.$wlenAcc" },
		{ "runtime.memmove.abi0", "runtime.memmove" },
		{ "puts$plt", "puts@plt" },
	};
	uint64_t seed = 5;

	(void)state;
	for (size_t round = 0; round < 20000; round++) {
		const char *const *known = cases[round % OP_LEN(cases)];
		OP_AUTO_FREE char *right = op_respell(known[0], OP_USES_ADA | OP_USES_HASKELL);
		OP_AUTO_FREE struct op_buffer bytes =
			mutated(&seed, op_cursor_over(known[0], strlen(known[0])));
		/* A copy of the exact size lets the sanitizer see a read past its end. */
		OP_AUTO_FREE char *name = op_strdup(op_buffer_text(&bytes));
		OP_AUTO_FREE char *spelled = op_respell(name, OP_USES_ADA | OP_USES_HASKELL);

		assert_string_equal(right, known[1]);
		assert_true(!spelled || strlen(spelled) <= 2 * strlen(name));
	}
}

static void sorting_by_key_is_stable(void **state)
{
	uint64_t seed = 1;

	(void)state;
	for (size_t count = 0; count < 600; count += 1 + count / 4) {
		struct keyed {
			uint64_t key, place;
		};
		OP_AUTO_FREE OP_VEC(struct keyed) items = { 0 };
		uint64_t mask = random_next(&seed) & (count % 2 ? 0xff : ~0ULL), sum = 0;

		for (size_t i = 0; i < count; i++) {
			OP_PUSH(items, { random_next(&seed) & mask, i });
			sum += items.at[i].key * (i + 1);
		}
		OP_SORT_BY_KEY(items);
		OP_EACH (item, items) {
			assert_true(item == items.at || item[-1].key < item->key ||
				    (item[-1].key == item->key && item[-1].place < item->place));
			sum -= item->key * (item->place + 1);
		}
		assert_int_equal(sum, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_as_people_type_them),
		cmocka_unit_test(varints_come_back),
		cmocka_unit_test(printable_text_is_utf8_without_controls),
		cmocka_unit_test(cgroup_terms),
		cmocka_unit_test(damaged_specifications_and_settings_are_explained),
		cmocka_unit_test(demangling),
		cmocka_unit_test(other_languages_are_respelled),
		cmocka_unit_test(sorting_by_key_is_stable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
