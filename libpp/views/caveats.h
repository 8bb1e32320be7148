/*
 * Caveats are what a reader must be told before believing a report: which samples were lost or left
 * unnamed, which stacks were cut, and which events were not measured as asked. Each `explain`
 * function passes its caveats to `notes` a line at a time, and passes nothing if there are none.
 */
#pragma once

#include "libpp/model/profile.h"

/*
 * Gives the caveats that belong with every report: gaps in the recording, lost samples, throttling,
 * damaged files, rebuilt binaries, cut stacks and unnamed samples.
 */
void op_profile_explain(struct op_profile *profile, const struct op_notes *notes);
/*
 * Gives what a heading would say, for a format that has no heading: which events stood in for
 * missing hardware counters and, if `op_profile_is_about_time`, the span of time that is covered.
 */
void op_profile_explain_basis(const struct op_profile *profile, const struct op_notes *notes);
/* Says that a view shows only `event` of the selected events, and how to choose another. */
void op_profile_explain_one_event(const struct op_profile *profile, uint32_t event,
				  const struct op_notes *notes);

/* Returns the percentage of stacks that are cut, for each event. The caller frees the array. */
double *op_profile_cut_percents(const struct op_profile *profile);

/*
 * Returns an error if part of the session was damaged. A tool reports what could be read, and then
 * exits with this error.
 */
struct op_error *op_profile_check_whole(const struct op_profile *profile);
