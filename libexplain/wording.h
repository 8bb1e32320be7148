/*
 * Puts findings into words. The caller frees each result, which may hold any bytes that a name can,
 * and is NULL if there is nothing to say.
 */
#pragma once

#include "libexplain/finding.h"
#include "libutil/text.h"

/* Returns the episode that a person would have noticed. Its series is the finding's symptom. */
struct op_episode op_symptom_of(const struct op_evidence *evidence,
				const struct op_finding *finding);
/* These two return static words for programs: "cpu", "lock", "oom-kill"; and "cpus", "bytes". */
const char *op_kind_of(const struct op_finding *finding);
const char *op_measure_name(enum op_measure measure);
const char *op_measure_unit(enum op_measure measure);

char *op_describe_symptom(const struct op_evidence *evidence, const struct op_finding *finding);
char *op_describe_cause(const struct op_evidence *evidence, const struct op_finding *finding);
/* Says what an actor did or suffered in an episode, without naming the actor. */
char *op_describe_deed(const struct op_clue *clue);
/* Returns a short form of the call path, with its file. */
char *op_describe_path(const struct op_clue *clue);
/* Says why the finding goes no further than it does, unless it names a culprit and a function. */
char *op_describe_limit(const struct op_evidence *evidence, const struct op_finding *finding);
/* Adds what changed just before the finding, or in it. */
void op_describe_changes(const struct op_evidence *evidence, const struct op_finding *finding,
			 struct op_list *lines);
/* Whether the culprit is known to be the cause, and is not only where the evidence ends. */
bool op_is_confident(const struct op_finding *finding);
bool op_is_critical(const struct op_evidence *evidence, const struct op_finding *finding);
