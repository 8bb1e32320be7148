/* An episode is a run of steps in which one series stands clearly above what is usual for it. */
#pragma once

#include "libexplain/evidence.h"

struct op_episode {
	const struct op_series *series;
	struct op_steps steps;
	double seconds;
	/* The mean amount in a second, in it and usually. For a level, the peak and the start. */
	double value, usual;
	double share; /* See `op_share_of_rise`. Only `op_find_episodes` sets it. */
	/*
	 * How many episodes of this series are like it, if they are so many as to be usual; or 0.
	 */
	unsigned repeats;
};

struct op_episodes {
	struct op_episode *at;
	size_t len, cap;
};

/* What the user asks about. */
struct op_question {
	struct op_steps
		period;	  /* An episode must overlap it. The other steps show what is usual. */
	bool is_pointed;  /* The user chose the period, so smaller episodes count. */
	bool is_narrowed; /* Only what concerns the selected actors counts. */
};

/* Appends the episodes of every series. */
void op_find_episodes(const struct op_evidence *evidence, const struct op_question *question,
		      struct op_episodes *out);
/* Compares some steps of a series of amounts with those before them, however alike they are. */
struct op_episode op_measure_episode(const struct op_evidence *evidence,
				     const struct op_series *series, struct op_steps steps);

/*
 * Returns an episode's part of the rise of all the actors together, in CPU time or in bytes read
 * and written. It is 1 for any other measure.
 */
double op_share_of_rise(const struct op_evidence *evidence, const struct op_episode *episode);
#define OP_LEAST_SHARE 0.2 /* With a smaller one, an actor is not the cause of a shortage. */

static inline enum op_measure op_measure_of(const struct op_episode *episode)
{
	return episode->series->measure;
}

static inline double op_rise_of(const struct op_episode *episode)
{
	return episode->value - episode->usual;
}

/* Returns how much more there was than usual, in all. */
static inline double op_excess_of(const struct op_episode *episode)
{
	return op_rise_of(episode) * (op_is_level(op_measure_of(episode)) ? 1 : episode->seconds);
}

/* Returns how many steps two runs share. */
static inline uint32_t op_overlap(struct op_steps a, struct op_steps b)
{
	uint32_t first = OP_MAX(a.first, b.first), end = OP_MIN(a.end, b.end);

	return end > first ? end - first : 0;
}
