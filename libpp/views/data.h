/* A profile by the data that its samples touched. It must have been loaded with `is_by_data`. */
#pragma once

#include "libpp/model/profile.h"

struct op_data_line {
	/* The key. The strings are the profile's; the variable is NULL if there is none. */
	const char *application, *mapping, *variable;
	uint64_t start, event;

	uint64_t samples, weight;
	double percent; /* of the event's weight */
	uint64_t timed_samples, latency_sum;
	uint64_t by_source[32];
};

struct op_data_lines {
	struct op_data_line *at;
	size_t len, cap;
};

/* In order of event and weight, without those under `threshold`. */
struct op_error *op_data_lines(struct op_data_lines *lines, struct op_profile *profile,
			       bool by_mapping, double threshold);
const char *op_data_source_name(unsigned source);		   /* NULL if it is unknown. */
const char *op_data_usual_source(const struct op_data_line *line); /* Likewise. */

static inline double op_data_mean_latency(const struct op_data_line *line)
{
	return (double)line->latency_sum / (double)OP_MAX(line->timed_samples, 1);
}
