/* Each of our own parsers, as a function of arbitrary bytes. */
#pragma once

#include "libutil/cursor.h"

typedef void fuzz_target(struct op_cursor in);

fuzz_target fuzz_store, fuzz_scripts, fuzz_runtime_binary;
/* Exits if there is none of that name. */
fuzz_target *fuzz_target_named(const char *name);
