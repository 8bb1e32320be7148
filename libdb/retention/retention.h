/*
 * Brings a session directory within its limits. History gets coarser before it
 * gets shorter. Each step is one rename, so that a crash or a reader sees it done or not done.
 */
#pragma once

#include "libdb/retention/census.h"

/* One pass, for `op_keeper_start`. */
struct op_error *op_tidy(struct op_tidying *tidying);
