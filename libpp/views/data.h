/*
 * A view of a profile by the data that its samples touched, and not by their code. The profile must
 * have been loaded with `is_by_data`.
 */
#pragma once

#include "libpp/model/profile.h"

/* The accesses that one application made to one variable, or to the rest of one mapping. */
struct op_data_line {
	/*
	 * The first five members are the key, and are hashed as bytes. The profile owns the
	 * strings. `mapping` is a file's path or a name in square brackets, and `variable` is NULL
	 * if there is none.
	 */
	const char *application, *mapping, *variable;
	/* `start` is the variable's address in its ELF file, or 0. */
	uint64_t start, event;

	uint64_t samples, weight;
	double percent; /* The line's share of the event's weight. */
	/* How many samples have a latency, and the sum of those latencies in cycles. */
	uint64_t timed_samples, latency_sum;
	/*
	 * The samples of each data source. A source is an enum op_source_level, plus 16 for a miss.
	 */
	uint64_t by_source[32];
};

struct op_data_lines {
	struct op_data_line *at;
	size_t len, cap;
};

/*
 * Fills in zeroed `lines`, by event and then heaviest first, and leaves out those under `threshold`
 * percent. With `by_mapping`, variables are not kept apart. It fails if the profile has no data
 * addresses or no line is left. The caller frees `lines->at`.
 */
struct op_error *op_data_lines(struct op_data_lines *lines, struct op_profile *profile,
			       bool by_mapping, double threshold);
/* Returns a source's name, such as "L1 miss", or NULL if the source is unknown. */
const char *op_data_source_name(unsigned source);
/* Returns the name of the line's most frequent source, or NULL if that source is unknown. */
const char *op_data_usual_source(const struct op_data_line *line);

/* Returns the mean latency in cycles, or 0 if no sample has one. */
static inline double op_data_mean_latency(const struct op_data_line *line)
{
	return (double)line->latency_sum / (double)OP_MAX(line->timed_samples, 1);
}
