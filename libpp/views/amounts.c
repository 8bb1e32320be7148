#include "libpp/views/amounts.h"

/*
 * Returns 0 if the weight tells no time. A CPU's speed varies, so cycles that were sampled at a
 * frequency are timed by the number of samples.
 */
static double seconds_per_weight(const struct op_profile *profile, uint32_t number)
{
	const struct op_profile_event *event = &profile->events.at[number];

	if (event->info.unit == OP_UNIT_NANOSECONDS)
		return 1.0 / OP_SECOND;
	if (event->info.unit != OP_UNIT_CYCLES)
		return 0;
	if (event->info.frequency && event->weight)
		return (double)event->samples / (double)event->info.frequency /
		       (double)event->weight;
	return profile->machine.cpu_khz ? 1e-3 / profile->machine.cpu_khz : 0;
}

bool op_amount_is_time(const struct op_profile *profile, uint32_t event)
{
	return seconds_per_weight(profile, event) > 0;
}

const char *op_amount_unit(const struct op_profile *profile, uint32_t event)
{
	return op_amount_is_time(profile, event)
		       ? "seconds"
		       : op_unit_name(profile->events.at[event].info.unit);
}

double op_amount_of(const struct op_profile *profile, uint32_t event, uint64_t weight)
{
	return (double)weight *
	       (op_amount_is_time(profile, event) ? seconds_per_weight(profile, event) : 1);
}

double op_rate_of(const struct op_profile *profile, uint32_t event, uint64_t weight)
{
	return op_amount_of(profile, event, weight) * OP_SECOND /
	       (double)OP_MAX(profile->coverage.recorded_ns, OP_MS);
}
