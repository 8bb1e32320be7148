/* Divides the selected windows into the intervals of a timeline. */
#pragma once

#include "libpp/model/profile.h"

/* A round length that gives at most about so many intervals. */
uint64_t op_timeline_interval_for(uint64_t span_ns, uint64_t window_ns, uint64_t most);
/*
 * Adds a window to the last interval or to a new one, and returns its number. `event` is
 * the segment's own number for the event that is shown, and `profile_event` the profile's.
 */
uint32_t op_timeline_add(struct op_profile *profile, const struct op_header *header,
			 const struct op_window *window, size_t event, uint32_t profile_event);
