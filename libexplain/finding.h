/* A finding is one incident: the episode that caused it, with all the others that belong to it. */
#pragma once

#include "libexplain/descent.h"
#include "libexplain/episodes.h"

#define OP_SATURATED 0.8 /* CPUs or a disk that are this busy make others wait. */

/* An episode, with what its stacks tell. The caller of libexplain fills in `where` and the rest. */
struct op_clue {
	struct op_episode episode;
	/* It is here only because its actor is in the culprit's job, so it is not an effect. */
	bool is_of_same_job;
	struct op_whereabouts where;
	const char *label;  /* The file, or the process that ended the waits, if one has most. */
	const char *source; /* The function's source file and line, or NULL. */
	/* For a wait for a lock: a function in which the actor's other waits rose, or NULL. */
	const char *sleeper, *sleeper_source;
};

struct op_finding {
	/*
	 * The first is the cause. The rest are the culprit's other episodes, effects and symptoms.
	 */
	OP_VEC(struct op_clue) clues;
	struct op_steps steps;
	uint32_t culprit; /* It is OP_MACHINE if no actor is to blame. */
	const struct op_change *oom_kill;
	unsigned days_alike, days_known; /* Earlier days with the same finding, and with history. */
	bool is_grave;	  /* It has an OOM kill, a crash loop, or a disk that is nearly full. */
	bool is_examined; /* The caller sets this once it has read the stacks. */
	double fit;	  /* How well its time fits the question, up to 1. */
	double score;
};

struct op_findings {
	struct op_finding *at;
	size_t len, cap;
};

void op_finding_deinit(struct op_finding *finding);
/*
 * Moves the clues of `effect` into `cause`, and leaves it empty. `is_of_same_job` says that the two
 * have only their job in common.
 */
void op_finding_absorb(struct op_finding *cause, struct op_finding *effect, bool is_of_same_job);
void op_findings_deinit(struct op_findings *findings);

static inline const struct op_episode *op_cause_of(const struct op_finding *finding)
{
	return &finding->clues.at->episode;
}

/* Returns the finding's first episode that has one of these measures, given as bits; or NULL. */
const struct op_episode *op_finding_has(const struct op_finding *finding, unsigned measures);
#define OP_BIT(measure) (1U << (measure))
#define OP_TRANSFERS (OP_BIT(OP_M_READ) | OP_BIT(OP_M_WRITTEN) | OP_BIT(OP_M_SYNC))

/* Whether the clue is a wait that the culprit has caused in some other actor. */
bool op_is_effect(const struct op_finding *finding, const struct op_clue *clue);
/* Whether the actor first appeared as these steps began, or in them. */
bool op_is_newcomer(const struct op_evidence *evidence, const struct op_actor *actor,
		    struct op_steps steps);
/* Whether the change happened in the steps, or up to `lead_ns` before them. */
bool op_is_near(const struct op_evidence *evidence, const struct op_change *change,
		struct op_steps steps, uint64_t lead_ns);

/* Whether it comes back so often in the evidence that it is a part of the usual load. */
static inline bool op_is_usual(const struct op_finding *finding)
{
	return op_cause_of(finding)->repeats && !finding->is_grave;
}

/* Whether it happens at this time on most days. */
static inline bool op_is_routine(const struct op_finding *finding)
{
	return finding->days_alike >= 2 && !finding->is_grave;
}
