/*
 * A profile made from opfdo's counts of branches: a sample for each time that an instruction ran.
 */
#pragma once

#include "libpp/profile.h"

/* For `op_query.load`. Reads `query->counts`, for the binary that they or the query's image term
 * name. */
struct op_error *op_load_executions(struct op_profile *profile);
