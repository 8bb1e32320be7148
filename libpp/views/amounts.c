#include "libpp/views/amounts.h"

/* Returns 0 if the weight tells no time. */
static double seconds_per_weight(const struct op_profile *profile, uint32_t number)
{
	const struct op_profile_event *event = &profile->events.at[number];
	uint64_t weight = OP_MAX(event->weight, 1);

	if (event->info.unit == OP_UNIT_NANOSECONDS)
		return 1.0 / OP_SECOND;
	double seconds = op_seconds_of(&event->info, OP_MAX(event->samples, 1), weight,
				       profile->speed, profile->machine.cpu_khz);

	return OP_MAX(seconds, 0) / (double)weight;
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

/* The rounding errors are carried from row to row, so they do not add up. */
void op_even_out_samples(struct op_profile *profile)
{
	struct sums {
		uint64_t weight, samples;
	};
	OP_AUTO_FREE struct sums *so_far = op_alloc(profile->events.len, sizeof *so_far);

	OP_EACH (row, profile->rows) {
		uint32_t number = profile->contexts.at[row->context].event;
		const struct op_profile_event *event = &profile->events.at[number];
		struct sums *sums = &so_far[number];

		if (!event->weight || event->info.kind == OP_EVENT_BRANCH)
			continue;
		sums->weight += row->weight;
		uint64_t due = (uint64_t)(((unsigned __int128)sums->weight * event->samples +
					   event->weight / 2) /
					  event->weight);

		row->samples = due - sums->samples;
		sums->samples = due;
	}
}
