/*
 * Writes a binary's usage (usage.h) as feedback for a compiler, a linker or a binary optimiser. The
 * caller checks `out` for write errors.
 */
#pragma once

#include "libfdo/usage.h"

#include <stdio.h>

/*
 * Writes the input of clang's -fprofile-sample-use. It fails if no sampled code has line numbers.
 */
struct op_error *op_write_sample_profile(FILE *out, const struct op_usage *usage);
/* Writes the input of lld's --symbol-ordering-file. */
struct op_error *op_write_function_order(FILE *out, const struct op_usage *usage);
/* Writes a .fdata profile for BOLT. */
struct op_error *op_write_fdata(FILE *out, const struct op_usage *usage);
