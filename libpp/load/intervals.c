#include "libpp/load/intervals.h"

#include "libutil/when.h"

uint64_t op_timeline_interval_for(uint64_t span_ns, uint64_t window_ns, uint64_t most)
{
	static const uint64_t seconds[] = { 1,	 2,    5,    10,   30,	  60,	 120,  300,
					    600, 1800, 3600, 7200, 10800, 21600, 43200 };

	for (size_t i = 0; i < OP_LEN(seconds); i++)
		if (seconds[i] * OP_SECOND + OP_SEAMLESS_NS >= OP_MAX(span_ns / most, window_ns))
			return seconds[i] * OP_SECOND;
	return OP_DAY;
}

/*
 * Numbers the aligned interval of local time that holds `wall_ns`, allowing for a slightly early
 * window.
 */
static uint64_t slot_of(uint64_t interval_ns, uint64_t wall_ns)
{
	wall_ns += OP_SEAMLESS_NS;
	return (wall_ns + (uint64_t)op_zone_offset_ns(wall_ns)) / interval_ns;
}

bool op_fits_one_interval(const struct op_window *window, uint64_t interval_ns)
{
	uint64_t inside_ns = window->length_ns - OP_MIN(window->length_ns, OP_SECOND);

	return slot_of(interval_ns, window->start_wall_ns) ==
	       slot_of(interval_ns, window->start_wall_ns + inside_ns);
}

/* Intervals follow the order of recording, so a clock that is set back does not mix two of them. */
uint32_t op_timeline_add(struct op_profile *profile, const struct op_header *header,
			 const struct op_window *window, size_t event, uint32_t profile_event)
{
	size_t count = profile->intervals.len;
	struct op_interval *last = count ? &profile->intervals.at[count - 1] : NULL;
	uint64_t start_ns = window->start_wall_ns;

	if (!last || last->mark || profile->query->select.windows.session_uuid ||
	    last->event != profile_event ||
	    op_distance(last->span.until_wall_ns, start_ns) >= OP_SEAMLESS_NS ||
	    slot_of(profile->interval_ns, last->span.from_wall_ns) !=
		    slot_of(profile->interval_ns, start_ns) ||
	    op_zone_offset_ns(last->span.from_wall_ns) != op_zone_offset_ns(start_ns)) {
		OP_PUSH(profile->intervals,
			{ .span.from_wall_ns = start_ns,
			  .event = profile_event,
			  .cpu_count = (double)header->machine.cpu_count - header->skipped_count,
			  .cpu_khz = header->machine.cpu_khz });
		last = &profile->intervals.at[count++];
	}
	last->span.until_wall_ns = start_ns + window->length_ns;
	last->lost += window->counts[event].lost;
	op_speed_add(&last->speed, window->speed);
	last->mark = window->mark;
	return (uint32_t)count - 1;
}
