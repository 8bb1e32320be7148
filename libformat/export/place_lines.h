/* The functions and source lines at one place, as pprof and OpenTelemetry list them. */
#pragma once

#include "libpp/model/profile.h"

/* Its strings belong to the profile. `file` may be NULL. */
struct op_place_line {
	const char *function, *file;
	uint32_t line, start_line;
};

/* Returns how many there are. They go from the innermost inlined function out to the one with a
 * symbol. */
size_t op_lines_of_place(struct op_profile *profile, uint32_t image, uint64_t offset,
			 struct op_place_line lines[OP_MOST_INLINES + 1]);
/* Returns the unit of an event's weight in both formats. */
const char *op_weight_unit(const struct op_event_info *event);
