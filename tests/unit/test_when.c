/* Times and lengths of time, as people type them. */
#include "tests/unit/support.h"

#include "libutil/when.h"

#define NOW_NS (1798192800 * OP_SECOND) /* Friday 2026-12-25 11:00:00 +0100 */

static int in_berlin(void **state)
{
	(void)state;
	return setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
}

static uint64_t parsed(const char *text, uint64_t after_wall_ns)
{
	uint64_t wall_ns = 0;

	expect_no_error(op_parse_time(text, NOW_NS, after_wall_ns, &wall_ns), text);
	return wall_ns;
}

static void spellings_of_one_time(void **state)
{
	static const char *const spellings[] = {
		"03:00",
		"3:00",
		" 03:00:00\r",
		"3am",
		"3 AM",
		"3 a.m.",
		"1798164000",
		"3:00 am",
		"today 03:00",
		"Today at 3am",
		"friday 03:00",
		"2026-12-25 03:00",
		"2026/12/25 3:00",
		"2026-12-25T03:00",
		"2026-12-25t03:00:00.000",
		"2026-12-25T02:00Z",
		"2026-12-25T03:00:00+01:00",
		"2026-12-24T21:00-05",
		"2026-12-25 07:30 +0530",
		"20261225T020000Z",
		"2026-12-25 02:00 UTC",
		"02:00 UTC",
		"03:00 CET",
		"04:00 CEST",
		"25.12.2026 03:00",
		"25.12. 03:00",
		"25/12/2026 03:00",
		"12/25/2026 3:00 AM",
		"Dec 25 03:00:00",
		"December 25th, 2026 at 3am",
		"25 Dec 2026 03:00",
		"25-Dec-2026 03:00",
		"Fri Dec 25 03:00:00 CET 2026",
		"Fri, 25 Dec 2026 02:00:00 GMT",
		"25/Dec/2026:03:00:00 +0100",
		"@1798164000",
		"8h",
		"-8h",
		"now-8h",
		"480m",
		"7h 60min",
		"8 hours ago",
		"8 Hours Ago",
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(spellings); i++)
		if (parsed(spellings[i], 0) != NOW_NS - 8 * OP_HOUR)
			fail_msg("'%s' gave %s", spellings[i],
				 op_time_text(parsed(spellings[i], 0)).text);
}

static void what_is_left_out_is_filled_in(void **state)
{
	static const char *const cases[][3] = {
		{ "now", NULL, "2026-12-25 11:00:00 +0100" },
		{ "23:00", NULL, "2026-12-24 23:00:00 +0100" },
		{ "11:10", "10:50", "2026-12-25 11:10:00 +0100" },
		{ "01:00", "2026-07-01 23:00", "2026-07-02 01:00:00 +0200" },
		{ "+10m", "03:00", "2026-12-25 03:10:00 +0100" },
		{ "yesterday", NULL, "2026-12-24 00:00:00 +0100" },
		{ "yesterday 03:00", NULL, "2026-12-24 03:00:00 +0100" },
		{ "noon yesterday", NULL, "2026-12-24 12:00:00 +0100" },
		{ "12:15 am", NULL, "2026-12-25 00:15:00 +0100" },
		{ "Monday", NULL, "2026-12-21 00:00:00 +0100" },
		{ "last friday", NULL, "2026-12-18 00:00:00 +0100" },
		{ "fri 3pm", NULL, "2026-12-18 15:00:00 +0100" },
		{ "Dec 26", NULL, "2025-12-26 00:00:00 +0100" },
		{ "01.02.2026", NULL, "2026-02-01 00:00:00 +0100" },
		{ "an hour ago", NULL, "2026-12-25 10:00:00 +0100" },
		{ "1,5h", NULL, "2026-12-25 09:30:00 +0100" },
		{ "2026-10-25 02:30 CEST", NULL, "2026-10-25 02:30:00 +0200" },
		{ "2026-10-25 02:30 +0100", NULL, "2026-10-25 02:30:00 +0100" },
	};

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++) {
		uint64_t after_wall_ns = cases[i][1] ? parsed(cases[i][1], 0) : 0;

		assert_string_equal(op_time_text(parsed(cases[i][0], after_wall_ns)).text,
				    cases[i][2]);
	}
}

static void what_is_unclear_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "01/02/2026", "ambiguous" },
		{ "1-2-2026 03:00", "ambiguous" },
		{ "25/12/26", "ambiguous" },
		{ "3.10", "ambiguous" },
		{ "2026-10-25 02:30", "came twice" },
		{ "2026-03-29 02:30", "skipped" },
		{ "2026-02-30", "no such date" },
		{ "1969-12-31", "no such date" },
		{ "25:00", "no such time" },
		{ "03:61", "no such time" },
		{ "03:00 PST", "time zone" },
		{ "", "not a time" },
		{ "10", "not a time" },
		{ "-1:30", "not a time" },
		{ "13pm", "not a time" },
		{ "03:00 04:00", "not a time" },
		{ "2026-12", "not a time" },
		{ "yesterdy", "not a time" },
		{ "10 parsecs", "not a time" },
		{ "@", "since 1970" },
		{ "@1798164000000", "since 1970" },
		{ "+10m", "not a time" },
	};
	uint64_t wall_ns;

	(void)state;
	for (size_t i = 0; i < OP_LEN(cases); i++)
		expect_error(op_parse_time(cases[i][0], NOW_NS, 0, &wall_ns), cases[i][1]);
}

static void what_is_shown_reads_back(void **state)
{
	uint64_t seed = 11, span_ns;

	(void)state;
	for (int round = 0; round < 5000; round++) {
		uint64_t wall_ns = random_below(&seed, 2 * NOW_NS / OP_MS) * OP_MS + OP_DAY;
		uint64_t length_ns = random_below(&seed, 3600) * OP_SECOND;

		assert_int_equal(parsed(op_iso_time_text(wall_ns).text, 0), wall_ns);
		assert_int_equal(parsed(op_time_text(wall_ns).text, 0),
				 wall_ns - wall_ns % OP_SECOND);
		assert_true(op_parse_duration(op_duration_text(length_ns).text, 0, &span_ns));
		assert_int_equal(span_ns, length_ns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spellings_of_one_time),
		cmocka_unit_test(what_is_left_out_is_filled_in),
		cmocka_unit_test(what_is_unclear_is_refused),
		cmocka_unit_test(what_is_shown_reads_back),
	};

	return cmocka_run_group_tests(tests, in_berlin, NULL);
}
