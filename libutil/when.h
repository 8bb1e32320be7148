/* Times and lengths of time, as people type and read them. Local time follows TZ. */
#pragma once

#include "libutil/clock.h"
#include "libutil/error.h"

/*
 * "90s", "1h30m", "1.5 days". A number with no unit counts `bare_ns`, or is refused if that is 0.
 */
bool op_parse_duration(const char *text, uint64_t bare_ns, uint64_t *span_ns);

/*
 * A date, a time of day or both; @SECONDS; or a length of time before `now_wall_ns`. A time of day
 * alone is the first one after `after_wall_ns` or, if that is 0, the last one that has passed.
 */
struct op_error *op_parse_time(const char *text, uint64_t now_wall_ns, uint64_t after_wall_ns,
			       uint64_t *wall_ns);

/* These are returned by value, so that they can be used in an argument list. */
struct op_time_text {
	char text[48];
};

struct op_time_text op_time_text(uint64_t wall_ns);	/* 2026-12-25 03:00:00 +0100 */
struct op_time_text op_iso_time_text(uint64_t wall_ns); /* 2026-12-25T03:00:00.000+01:00 */
struct op_time_text op_duration_text(uint64_t span_ns); /* 2 h 5 min */
int64_t op_zone_offset_ns(uint64_t wall_ns);		/* Of local time, from UTC. */
