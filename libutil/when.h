/* Times and lengths of time, as people type and read them. Local time follows TZ. */
#pragma once

#include "libutil/clock.h"
#include "libutil/error.h"

/*
 * Parses a duration such as "90s", "1h30m" or "1.5 days". `bare_ns` is the unit of a number that
 * has none. If `bare_ns` is 0, such a number is refused.
 */
bool op_parse_duration(const char *text, uint64_t bare_ns, uint64_t *span_ns);

/*
 * Parses a date, a time of day or both; @SECONDS since 1970; or a duration, which is counted back
 * from `now_wall_ns`.
 *
 * `after_wall_ns` is the start of the range that this time ends, or 0. With a start, a time of day
 * alone means its first occurrence after the start, and +DURATION counts from the start. Without
 * one, a time of day means its latest occurrence.
 */
struct op_error *op_parse_time(const char *text, uint64_t now_wall_ns, uint64_t after_wall_ns,
			       uint64_t *wall_ns);

/*
 * The text is returned by value, so that a call can stand in an argument list with nothing to free.
 */
struct op_time_text {
	char text[48];
};

struct op_time_text op_time_text(uint64_t wall_ns);	/* 2026-12-25 03:00:00 +0100 */
struct op_time_text op_iso_time_text(uint64_t wall_ns); /* 2026-12-25T03:00:00.000+01:00 */
struct op_time_text op_duration_text(uint64_t span_ns); /* 2 h 5 min */
/* Returns how far local time is ahead of UTC at that moment. */
int64_t op_zone_offset_ns(uint64_t wall_ns);
