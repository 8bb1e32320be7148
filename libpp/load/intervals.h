/*
 * Divides the selected windows into the intervals of a timeline. Intervals are aligned to round
 * local times. One also ends early at a bookmark, at a gap in the recording, and where the shown
 * event or the time zone's offset changes.
 */
#pragma once

#include "libpp/model/profile.h"

/*
 * Returns a round length, from a second to a day, that divides `span_ns` into about `most`
 * intervals or fewer and is no shorter than a window. It returns a day if no shorter length will
 * do.
 */
uint64_t op_timeline_interval_for(uint64_t span_ns, uint64_t window_ns, uint64_t most);
/* Returns whether a window lies within one of the aligned intervals of this length. */
bool op_fits_one_interval(const struct op_window *window, uint64_t interval_ns);
/*
 * Adds a window to the profile's last interval or to a new one, and returns that interval's number.
 * `event` is the segment's number for the event that is shown, and `profile_event` is the profile's
 * number for it.
 */
uint32_t op_timeline_add(struct op_profile *profile, const struct op_header *header,
			 const struct op_window *window, size_t event, uint32_t profile_event);
