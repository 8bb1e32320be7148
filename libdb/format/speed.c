#include "libdb/format/speed.h"

#include "libutil/clock.h"

void op_speed_add(struct op_speed *sum, struct op_speed more)
{
	sum->cycles += more.cycles;
	sum->busy_ns += more.busy_ns;
}

/*
 * In frequency mode, the number of samples tells the time of a CPU that is busy throughout. On one
 * that is mostly idle the kernel shortens the period instead, so that estimate is held to what half
 * of the top speed would take.
 */
double op_seconds_of(const struct op_event_info *event, uint64_t samples, uint64_t weight,
		     struct op_speed speed, uint32_t top_khz)
{
	if (event->unit == OP_UNIT_NANOSECONDS)
		return (double)weight / OP_SECOND;
	if (event->unit != OP_UNIT_CYCLES)
		return -1;
	if (op_is_measured(speed))
		return (double)weight * (double)speed.busy_ns / (double)speed.cycles / OP_SECOND;
	double at_top = top_khz ? (double)weight / top_khz / 1000 : -1;

	if (event->period || !event->frequency)
		return at_top;
	double by_samples = (double)samples / (double)event->frequency;

	return top_khz ? OP_MIN(by_samples, 2 * at_top) : by_samples;
}
