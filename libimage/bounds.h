/*
 * Finds the functions that addresses are in, for folding (see libdb/segment/fold.h). It reads only
 * what opscope itself wrote into images/: names indexes, symbol lists and JIT logs. It uses no ELF
 * library, so the daemon may run it as root.
 */
#pragma once

#include "libdb/retention/retention.h"
#include "libdb/segment/functions.h"

/* The finder borrows the descriptor of images/. */
struct op_function_finder *op_bounds_finder_new(int images_dir);
/* `op_tidy` with that finder, for `op_keeper_start`. */
struct op_error *op_tidy_by_function(struct op_tidying *tidying);
