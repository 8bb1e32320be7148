#include "libexplain/finding.h"

#include "libutil/clock.h"

#include <math.h>

#define NEWCOMER_SECONDS 15

bool op_is_newcomer(const struct op_evidence *evidence, const struct op_actor *actor,
		    struct op_steps steps)
{
	const struct op_step *step = &evidence->steps.at[steps.first];
	double lead =
		fmax(step->seconds, fmin(OP_SETTLING_STEPS * step->seconds, NEWCOMER_SECONDS));

	return actor->since_wall_ns > evidence->steps.at->from_wall_ns &&
	       actor->since_wall_ns > step->from_wall_ns - (uint64_t)(lead * OP_SECOND);
}

bool op_is_near(const struct op_evidence *evidence, const struct op_change *change,
		struct op_steps steps, uint64_t lead_ns)
{
	return change->wall_ns + lead_ns >= evidence->steps.at[steps.first].from_wall_ns &&
	       change->wall_ns <= evidence->steps.at[steps.end - 1].until_wall_ns;
}

const struct op_episode *op_finding_has(const struct op_finding *finding, unsigned measures)
{
	OP_EACH (clue, finding->clues)
		if (measures & OP_BIT(op_measure_of(&clue->episode)))
			return &clue->episode;
	return NULL;
}

bool op_is_effect(const struct op_finding *finding, const struct op_clue *clue)
{
	enum op_measure measure = op_measure_of(&clue->episode);

	return clue->episode.series->actor != finding->culprit && !clue->is_of_same_job &&
	       (measure == OP_M_SYNC || (measure >= OP_M_LOCK && measure <= OP_M_CPU_WAIT));
}

void op_finding_deinit(struct op_finding *finding)
{
	OP_EACH (clue, finding->clues)
		free(clue->where.path.at);
	free(finding->clues.at);
	*finding = (struct op_finding){ 0 };
}

void op_finding_absorb(struct op_finding *cause, struct op_finding *effect, bool is_of_same_job)
{
	OP_EACH (clue, effect->clues) {
		clue->is_of_same_job = is_of_same_job && !op_is_effect(effect, clue);
		OP_PUSH(cause->clues, *clue);
	}
	effect->clues.len = 0;
	op_finding_deinit(effect);
}

void op_findings_deinit(struct op_findings *findings)
{
	OP_EACH (finding, *findings)
		op_finding_deinit(finding);
	free(findings->at);
	*findings = (struct op_findings){ 0 };
}
