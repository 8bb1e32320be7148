/*
 * Turns the branch counts of an opfdo training run into a profile, so that opreport and opannotate
 * can show them. Each execution of an instruction counts as one sample.
 */
#pragma once

#include "libpp/model/profile.h"

/*
 * A loader for `op_query.origin.load`. It reads the .fdata files in `origin.counts`. The binary is
 * the one that the query's image term names or, without that term, the one that the files name.
 */
struct op_error *op_load_executions(struct op_profile *profile);
