/*
 * The metrics of one stretch of time: a list of subjects, each with a value for each metric of its
 * kind (metric_types.h). A window has one such set beside its rows. A metric that could not be
 * measured is "absent", which is not the same as 0.
 *
 * Sets are summed in two ways. "Merging" adds a later stretch of time. "Joining" adds one subject
 * to another within the same stretch, as when processes are grouped by user.
 */
#pragma once

#include "libdb/format/metric_types.h"
#include "libutil/clock.h"
#include "libutil/intern.h"

/* A counter's peak is a rate, given as the amount in this much time. */
#define OP_PEAK_SPAN_NS (10 * OP_SECOND)

struct op_value {
	uint64_t value; /* A counter's amount, or a gauge's last level. */
	uint64_t least; /* A gauge's lowest level. */
	/*
	 * A gauge's highest level. For a counter, the peak of the stretches that were merged, or 0.
	 */
	uint64_t most;
};

/* What tells subjects apart. It is hashed as bytes. */
struct op_subject_key {
	const char *name; /* It is borrowed and interned. It is NULL if the number is enough. */
	uint32_t kind, number;
};

struct op_subject {
	struct op_subject_key key;
	uint64_t present; /* A bit for each metric that has a value. The other values are zeroed. */
	uint32_t first;	  /* Where its values start in the set's array. */
	uint32_t merge;	  /* The last merge that added to it, counted from 1. */
};

/* A zeroed set is empty. */
struct op_metrics {
	/* The time in which the counters were counted. A window's length is only about the same. */
	uint64_t measured_ns;
	OP_VEC(struct op_subject) subjects;
	OP_VEC(struct op_value) values;
	struct op_index index;
	uint32_t merges; /* How many stretches have been merged into it. */
};

void op_metrics_deinit(struct op_metrics *metrics);
/* Empties the set, and keeps its memory. */
void op_metrics_clear(struct op_metrics *metrics);

/*
 * These two return a subject, which is valid until the next one is added. The first appends one
 * with no values. The second does so only if the key is new, and suits only a set that it has
 * built.
 */
struct op_subject *op_metrics_append(struct op_metrics *metrics, struct op_subject_key key);
struct op_subject *op_metrics_subject(struct op_metrics *metrics, struct op_subject_key key);
/* Finds a subject in a set that `op_metrics_subject` has built, or returns NULL. */
const struct op_subject *op_metrics_find(const struct op_metrics *metrics,
					 struct op_subject_key key);

static inline struct op_value *op_values_of(const struct op_metrics *metrics,
					    const struct op_subject *subject)
{
	return subject->first < metrics->values.len ? metrics->values.at + subject->first : NULL;
}

static inline bool op_subject_has(const struct op_subject *subject, unsigned metric)
{
	return subject->present >> metric & 1;
}

/* Sets a counter's amount, or the level of a gauge that had only that level. */
void op_metrics_set(struct op_metrics *metrics, struct op_subject *subject, unsigned metric,
		    uint64_t value);
/* Returns a counter's peak. Its rate in less than a second would be mostly noise, and is capped. */
uint64_t op_peak_of(const struct op_value *counter, uint64_t measured_ns);

/* Joins a subject of `from` to the one with this key in `into`. */
void op_metrics_join(struct op_metrics *into, struct op_subject_key key,
		     const struct op_metrics *from, const struct op_subject *subject);
/* Merges the later stretch `next` into `sum`. */
void op_metrics_merge(struct op_metrics *sum, const struct op_metrics *next);
/* Call this after the last merge. A process that the last stretch lacks holds nothing any more. */
void op_metrics_end_merging(struct op_metrics *sum);
