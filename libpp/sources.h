/* Internal to libpp: which session directories and sets of samples a query means. */
#pragma once

#include "libpp/profile.h"

#define OP_ARCHIVED_SESSION "var/lib/opscope" /* where in an archive its session directory is */

/* Fills in `profile->sources`, and asks any daemon that is writing to one to flush. */
struct op_error *op_sources_open(struct op_profile *profile);
void op_source_free(struct op_source *source);
/* Says that the sources hold no samples, and what they do hold. */
struct op_error *op_sources_explain_empty(const struct op_profile *profile);
