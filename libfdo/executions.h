/*
 * A profile made from opfdo's counts of branches: a sample for each time that an instruction ran.
 */
#pragma once

#include "libpp/model/profile.h"

/* For `op_query.origin.load`. Reads `query->origin.counts`, for the binary that they or the query's
 * image term name. */
struct op_error *op_load_executions(struct op_profile *profile);
