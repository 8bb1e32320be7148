/*
 * An amount is a weight in a unit that does not depend on how it was sampled: seconds for time on
 * and off the CPU, and otherwise the number of events. A rate is an amount in each recorded second,
 * so for CPU time it is a number of CPUs.
 */
#pragma once

#include "libpp/model/profile.h"

/* Whether the event's amounts are seconds. */
bool op_amount_is_time(const struct op_profile *profile, uint32_t event);
/* Returns "seconds", or the name of the event's unit. */
const char *op_amount_unit(const struct op_profile *profile, uint32_t event);
double op_amount_of(const struct op_profile *profile, uint32_t event, uint64_t weight);
double op_rate_of(const struct op_profile *profile, uint32_t event, uint64_t weight);

/*
 * For formats that have only a count. Where an event's samples differ in weight, this makes each
 * row's `samples` proportional to its weight. Each event's total stays the same.
 */
void op_even_out_samples(struct op_profile *profile);
