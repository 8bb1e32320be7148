/* Sealing turns the journal, to which windows are appended, into a segment that never changes. */
#pragma once

#include "libutil/error.h"

/*
 * Seals a set's journal, if there is one, and removes it. If the journal is damaged, what can be
 * read is sealed, and the file is kept as journal.damaged.
 */
struct op_error *op_seal_journal(int set_dir);
