#include "libexplain/revision.h"

#include "libexplain/weighing.h"
#include "libutil/text.h"

/*
 * Returns the one actor that a waker's name stands for, or OP_MACHINE. The kernel cuts such names.
 */
static uint32_t actor_named(const struct op_evidence *evidence, const char *waker,
			    struct op_steps steps)
{
	uint32_t found = OP_MACHINE;

	for (uint32_t i = 0; i < evidence->actors.len; i++) {
		const char *name = evidence->actors.at[i].name;

		if (!name || !op_starts_with(name, waker) ||
		    (strlen(waker) < 15 && name[strlen(waker)] && name[strlen(waker)] != ' ') ||
		    op_rate_in(evidence, op_evidence_find(evidence, OP_M_SWITCHES, i, NULL),
			       steps) <= 0)
			continue;
		if (found != OP_MACHINE)
			return OP_MACHINE;
		found = i;
	}
	return found;
}

/*
 * Whoever ends the waits for a lock has held it, and so is the culprit. A peer is one only if it
 * has a finding of its own, since the waits may also be for a client that had nothing to ask.
 */
static void blame_holder(const struct op_evidence *evidence, struct op_findings *findings,
			 struct op_finding *finding)
{
	uint32_t holder = actor_named(evidence, finding->clues.at->label, finding->steps);

	if (holder == OP_MACHINE || holder == finding->culprit)
		return;
	OP_EACH (own, *findings)
		if (own->clues.len && own->culprit == holder &&
		    op_covers(own->steps, op_cause_of(finding))) {
			op_finding_absorb(own, finding, false);
			return;
		}
	if (op_measure_of(op_cause_of(finding)) == OP_M_LOCK)
		finding->culprit = holder;
}

/* Returns the file system that a path is in, by the longest mount point above it; or NULL. */
static const struct op_series *file_system_of(const struct op_evidence *evidence, const char *path)
{
	const struct op_series *found = NULL;

	OP_EACH (series, evidence->series)
		if (series->measure == OP_M_FILLING && op_starts_with(path, series->name) &&
		    (path[strlen(series->name)] == '/' || !strcmp(series->name, "/")) &&
		    (!found || strlen(series->name) > strlen(found->name)))
			found = series;
	return found;
}

/*
 * A filling disk is a finding of its own, unless the writer's file is on it or the amounts agree.
 */
static void check_writer(const struct op_evidence *evidence, struct op_findings *findings,
			 struct op_finding *finding)
{
	struct op_clue *filling = (struct op_clue *)op_finding_has(finding, OP_BIT(OP_M_FILLING));
	const struct op_clue *writes =
		(const struct op_clue *)op_finding_has(finding, OP_BIT(OP_M_WRITTEN));
	const struct op_series *written =
		writes && writes->label ? file_system_of(evidence, writes->label) : NULL;

	if (!filling || !writes || !finding->is_examined ||
	    (written ? written == filling->episode.series
		     : op_excess_of(&writes->episode) <= 1.5 * op_excess_of(&filling->episode)))
		return;
	struct op_episode apart = filling->episode;
	double fit = finding->fit;

	*filling = finding->clues.at[--finding->clues.len];
	OP_PUSH(*findings, { .steps = apart.steps, .culprit = OP_MACHINE, .fit = fit });
	op_finding_attach(&findings->at[findings->len - 1], &apart);
}

/* A new program has no usual waits, so its wait for a lock counts only if another held the lock. */
static bool may_be_parked(const struct op_evidence *evidence, const struct op_finding *finding)
{
	const struct op_episode *wait = op_cause_of(finding);
	const struct op_actor *actor = op_actor_of(evidence, wait);

	return finding->is_examined && op_measure_of(wait) == OP_M_LOCK &&
	       finding->culprit == wait->series->actor && !actor->is_selected &&
	       op_is_newcomer(evidence, actor, wait->steps);
}

void op_revise_findings(const struct op_evidence *evidence, struct op_findings *findings)
{
	for (size_t i = 0; i < findings->len; i++)
		check_writer(evidence, findings, &findings->at[i]);
	OP_EACH (finding, *findings) {
		if (!finding->clues.len)
			continue;
		const struct op_clue *cause = finding->clues.at;
		enum op_measure measure = op_measure_of(&cause->episode);

		if ((measure == OP_M_LOCK || measure == OP_M_NETWORK) && cause->label)
			blame_holder(evidence, findings, finding);
		/*
		 * Growth that the stacks do not show comes from mapped files. A rise in one
		 * function that they do not confirm is sampling noise.
		 */
		else if ((measure == OP_M_MEMORY || measure == OP_M_FUNCTION) &&
			 finding->clues.len == 1 && cause->where.end == OP_TOO_FEW_SAMPLES &&
			 !finding->oom_kill)
			op_finding_deinit(finding);
		if (finding->clues.len == 1 && may_be_parked(evidence, finding))
			op_finding_deinit(finding);
	}
	op_rank_findings(evidence, findings);
}
