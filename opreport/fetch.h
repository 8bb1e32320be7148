/* Carries out --fetch-symbols. */
#pragma once

#include "libpp/model/profile.h"

/*
 * Downloads the debug file of each sampled binary that is stripped, into debuginfod's cache, where
 * later reports find it. It prints a line for each, and fails if any is still missing.
 */
struct op_error *fetch_symbols(struct op_profile *profile);
