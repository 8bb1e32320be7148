/* Internal to libpp: which session directories and sets of samples a query means. */
#pragma once

#include "libpp/model/profile.h"

/* Fills in `profile->sources`, and asks any daemon that is writing to one to flush. */
struct op_error *op_sources_open(struct op_profile *profile);
/* Both add to `outlines`: those of one set, and of all the chosen sets. */
struct op_error *op_source_outline(const struct op_source *source, const char *set,
				   struct op_outlines *outlines);
struct op_error *op_sources_outline(const struct op_profile *profile, struct op_outlines *outlines);
/* Adds to the error's remedy that --history reads the service's samples, if that may help. */
struct op_error *op_sources_hint_at_history(const struct op_profile *profile, struct op_error *err);
/* Adds to the error's remedy that operf has kept the recording before this one, if it has. */
struct op_error *op_sources_hint_at_previous(const struct op_profile *profile,
					     struct op_error *err);
/* Says that the sources hold no samples, and what they do hold. */
struct op_error *op_sources_explain_empty(const struct op_profile *profile);
