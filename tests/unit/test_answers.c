/* What a ClickHouse server answers, and texts on their way there. It needs a build with libcurl. */
#include "tests/unit/support.h"

#include "libfleet/server.h"

#ifdef HAVE_FLEET
static void any_text_comes_back_as_it_went(void **state)
{
	uint64_t seed = 11;

	(void)state;
	for (int i = 0; i < 5000; i++) {
		OP_AUTO_FREE struct op_buffer sql = { 0 };
		OP_AUTO_ANSWER struct op_answer answer = { 0 };
		char text[20] = "";

		for (size_t at = random_below(&seed, sizeof text); at--;)
			text[at] = (char)(1 + random_below(&seed, 255));
		op_put_sql_text(&sql, text);
		op_put_format(&answer.text, "7\t%.*s\n", (int)(sql.len - strlen("unhex('')")),
			      op_buffer_text(&sql) + strlen("unhex('"));
		assert_null(op_answer_split(&answer, 2));
		assert_int_equal(op_cell_number(answer.cells.at[0]), 7);
		assert_string_equal(op_cell_text(answer.cells.at[1]), text);
	}
}

static void only_whole_rows_of_digits_are_an_answer(void **state)
{
	static const char whole[] = "1\t6F70\t\n22\t\t3\n";
	uint64_t seed = 12;

	(void)state;
	for (int i = 0; i < 20000; i++) {
		OP_AUTO_ANSWER struct op_answer answer = {
			mutated(&seed, op_cursor_over(whole, sizeof whole - 1)), .columns = 0
		};
		size_t size = answer.text.len, found = 0;

		if (op_answer_split(&answer, 3))
			continue;
		assert_int_equal(answer.cells.len % 3, 0);
		OP_EACH (cell, answer.cells)
			found += strspn(*cell, "0123456789ABCDEF") + 1;
		assert_int_equal(found, size);
	}
}

#else
static void it_needs_libcurl(void **state)
{
	(void)state;
	skip();
}
#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef HAVE_FLEET
		cmocka_unit_test(any_text_comes_back_as_it_went),
		cmocka_unit_test(only_whole_rows_of_digits_are_an_answer),
#else
		cmocka_unit_test(it_needs_libcurl),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
