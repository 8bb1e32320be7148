/* BOLT's text profiles. */
#include "tests/unit/support.h"

#include "libfdo/fdata.h"

static struct op_buffer rewritten(const char *text, struct op_error **err)
{
	OP_AUTO(op_fdata_deinit) struct op_fdata fdata = { 0 };
	OP_AUTO_FREE char *copy = op_strdup(text);
	struct op_buffer out = { 0 };

	*err = op_fdata_parse(&fdata, copy);
	op_fdata_put(&out, &fdata);
	op_buffer_text(&out);
	return out;
}

static const char *const cases[][2] = {
	{ "1 f 1a 1 g/1 0 0 3\r\n\r\n1  f 1A 1 g/1 0 1 4 \r\n", "1 f 1a 1 g/1 0 1 7\n" },
	{ "0 libc.so 77 1 a\\ b\\\\ 0 0 1\n0 x 1 0 y 2 0 9", "0 [unknown] 0 1 a\\ b\\\\ 0 0 1\n" },
	{ "\xef\xbb\xbfno_lbr cycles:u:\n1 f 4 2\n1 f 4 3\n", "no_lbr cycles:\n1 f 4 5\n" },
	{ "0 opscope:ab:2f20 0 0 - 0 0 0\n", "0 opscope:ab:2f20 0 0 [unknown] 0 0 0\n" },
};

static void like_lines_are_added_up(void **state)
{
	struct op_error *err;

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		OP_AUTO_FREE struct op_buffer out = rewritten(cases[i][0], &err);

		assert_ok(err);
		assert_string_equal(out.at, cases[i][1]);
	}
	free(rewritten("1 f 0 1 f 2 0 1\n1 f 0 1 f 2 0 -1\n", &err).at);
	expect_error(err, "line 2");
}

static void what_is_read_is_written_the_same_again(void **state)
{
	uint64_t seed = 10;
	struct op_error *err;

	(void)state;
	for (size_t i = 0; i < 20000; i++) {
		const char *original = cases[i % OP_LEN(cases)][0];
		OP_AUTO_FREE struct op_buffer bytes =
			mutated(&seed, op_cursor_over(original, strlen(original)));
		OP_AUTO_FREE char *text = op_memdup(bytes.at, bytes.len);
		OP_AUTO_FREE struct op_buffer once = rewritten(text, &err);

		if (op_failed(err))
			continue;
		OP_AUTO_FREE struct op_buffer twice = rewritten((char *)once.at, &err);

		assert_ok(err);
		assert_string_equal(once.at, twice.at);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(like_lines_are_added_up),
		cmocka_unit_test(what_is_read_is_written_the_same_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
