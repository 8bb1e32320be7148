/*
 * How cycles become seconds. A CPU's clock rate varies with its load and its temperature, so a live
 * recording of cycles measures it in each window.
 */
#pragma once

#include "libdb/format/event.h"

/* The cycles of some stretches of time, and the CPU time that they took. Zeros mean unmeasured. */
struct op_speed {
	uint64_t cycles, busy_ns;
};

void op_speed_add(struct op_speed *sum, struct op_speed more);
/*
 * Returns the seconds that these samples stand for, or -1 if their event does not tell. Cycles with
 * no measured speed are estimated, from their frequency or from `top_khz`, which may be 0.
 */
double op_seconds_of(const struct op_event_info *event, uint64_t samples, uint64_t weight,
		     struct op_speed speed, uint32_t top_khz);

static inline bool op_is_measured(struct op_speed speed)
{
	return speed.cycles && speed.busy_ns;
}
