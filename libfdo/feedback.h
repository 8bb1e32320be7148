/* A binary's usage, for a compiler, a linker or BOLT. */
#pragma once

#include "libfdo/usage.h"

#include <stdio.h>

/* For clang's -fprofile-sample-use. Fails if no sampled code has line numbers. */
struct op_error *op_write_sample_profile(FILE *out, const struct op_usage *usage);
/* For lld's --symbol-ordering-file. */
struct op_error *op_write_function_order(FILE *out, const struct op_usage *usage);
struct op_error *op_write_fdata(FILE *out, const struct op_usage *usage);
