#include "libexplain/weighing.h"

#include <math.h>

bool op_has_crashed(const struct op_evidence *evidence, const struct op_episode *episode)
{
	OP_EACH (change, evidence->changes)
		if ((change->type == OP_CHANGE_CRASH || change->type == OP_CHANGE_RESTART) &&
		    op_is_near(evidence, change, episode->steps, 0) &&
		    op_change_is_about(change, op_actor_of(evidence, episode)))
			return true;
	return false;
}

double op_intensity_of(const struct op_evidence *evidence, const struct op_episode *episode)
{
	double rise = op_rise_of(episode);

	switch (op_measure_of(episode)) {
	case OP_M_CPU:
	case OP_M_FUNCTION:
		return rise / sqrt(fmax(evidence->cpus / 2, 1));
	case OP_M_READ:
	case OP_M_WRITTEN:
	case OP_M_SWAPPING:
		return fmin(sqrt(rise / (double)(64 * OP_MIB)), 2);
	case OP_M_MEMORY:
		return fmin(0.3 + 4 * rise / fmax(evidence->memory_bytes, 1), 2);
	case OP_M_FILLING:
		return 2 * episode->value / episode->series->capacity;
	case OP_M_FAILURES:
		return op_has_crashed(evidence, episode) ? 2 : 0.2;
	case OP_M_STEAL:
	case OP_M_INTERRUPTS:
		return 3 * rise;
	case OP_M_SYNC:
		return 2 * fmin(rise, 1);
	default:
		return rise > 1 ? 1 + log(rise) / 2 : rise;
	}
}

static double score_of(const struct op_evidence *evidence, const struct op_finding *finding)
{
	double strongest = finding->oom_kill ? 5 : 0, waits = 0;

	OP_EACH (clue, finding->clues)
		if (op_is_effect(finding, clue) && clue != finding->clues.at)
			waits += op_rise_of(&clue->episode);
		else
			strongest = fmax(strongest, op_intensity_of(evidence, &clue->episode));
	return (strongest + fmin(waits, 2)) *
	       sqrt(fmin(fmax(op_seconds_in(evidence, finding->steps), 20), 3600)) *
	       (op_is_routine(finding) ? 0.25 : 1) * (finding->culprit == OP_MACHINE ? 0.7 : 1) *
	       finding->fit;
}

static bool is_grave(const struct op_evidence *evidence, const struct op_finding *finding)
{
	const struct op_episode *filling = op_finding_has(finding, OP_BIT(OP_M_FILLING));
	const struct op_episode *failures = op_finding_has(finding, OP_BIT(OP_M_FAILURES));

	return finding->oom_kill || (failures && op_has_crashed(evidence, failures)) ||
	       (filling && filling->value >= 0.9 * filling->series->capacity);
}

static int highest_score_first(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_finding *)b)->score,
			  ((const struct op_finding *)a)->score);
}

void op_rank_findings(const struct op_evidence *evidence, struct op_findings *findings)
{
	size_t kept = 0;

	OP_EACH (finding, *findings)
		if (finding->clues.len) {
			finding->is_grave = is_grave(evidence, finding);
			finding->score = score_of(evidence, finding);
			findings->at[kept++] = *finding;
		}
	findings->len = kept;
	OP_SORT(*findings, highest_score_first);
}
