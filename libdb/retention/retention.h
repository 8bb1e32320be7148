/*
 * Brings a session directory within its limits on size and age. To save space, history is
 * downsampled before any of it is removed. One rename commits each step, so neither a crash nor a
 * reader can see a step half done.
 */
#pragma once

#include "libdb/retention/census.h"

/* Runs one pass of tidying. This is the op_tidier to give to op_keeper_start. */
struct op_error *op_tidy(struct op_tidying *tidying);
