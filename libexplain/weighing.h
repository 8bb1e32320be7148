/*
 * Internal to libexplain: how episodes and findings are related to each other, and how much they
 * weigh.
 */
#pragma once

#include "libexplain/finding.h"

static inline const struct op_actor *op_actor_of(const struct op_evidence *evidence,
						 const struct op_episode *episode)
{
	return episode->series->actor == OP_MACHINE ? NULL
						    : &evidence->actors.at[episode->series->actor];
}

/* Measures the same actor and steps by another measure. */
static inline struct op_episode op_measure_beside(const struct op_evidence *evidence,
						  const struct op_episode *episode,
						  enum op_measure measure)
{
	return op_measure_episode(evidence,
				  op_evidence_find(evidence, measure, episode->series->actor, NULL),
				  episode->steps);
}

/* Whether the effect lies mostly within the time of the cause, give or take a step. */
static inline bool op_covers(struct op_steps cause, const struct op_episode *effect)
{
	struct op_steps wider = { cause.first - !!cause.first, cause.end + 1 };

	return 2 * op_overlap(wider, effect->steps) > effect->steps.end - effect->steps.first;
}

static inline void op_finding_attach(struct op_finding *finding, const struct op_episode *episode)
{
	OP_PUSH(finding->clues, { .episode = *episode });
}

bool op_has_crashed(const struct op_evidence *evidence, const struct op_episode *episode);
/* Puts episodes on one scale, on which 1 is about one thread that is busy or stuck. */
double op_intensity_of(const struct op_evidence *evidence, const struct op_episode *episode);
/* Drops the empty findings, and sorts the others by their scores. */
void op_rank_findings(const struct op_evidence *evidence, struct op_findings *findings);
