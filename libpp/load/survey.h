/* Internal to libpp: hands the totals of the samples to a query's survey (query/query.h). */
#pragma once

#include "libpp/load/numbers.h"

/* The caller sets the first two members, which are borrowed, and zeroes the rest. */
struct op_surveyor {
	struct op_profile *profile;
	struct op_numbering *numbering;

	/* The rest describes the segment that is being read. */
	OP_VEC(uint32_t) numbers; /* The survey's number for each of its processes, plus one. */
	OP_VEC(struct op_surveyed_function) functions;
	struct op_index index;
};

/* Returns a bit for each kind of event that the survey has no use for. It may be NULL. */
unsigned op_kinds_unsurveyed(const struct op_survey *survey);
void op_survey_group(struct op_surveyor *surveyor, const struct op_segment *segment,
		     const struct op_group *group, uint32_t interval);
void op_survey_end_segment(struct op_surveyor *surveyor);
void op_surveyor_deinit(struct op_surveyor *surveyor);
