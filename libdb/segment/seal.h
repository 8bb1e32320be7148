/* Sealing turns the journal, to which windows are appended, into a segment that never changes. */
#pragma once

#include "libutil/error.h"

/* Seals the journal in the directory of a set of samples, if there is one. */
struct op_error *op_seal_journal(int set_dir);
