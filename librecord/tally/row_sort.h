/*
 * Sorts the rows of one group (tally.h) by offset and then by caller, and merges rows in which both
 * are equal, by adding their samples and weights.
 */
#pragma once

#include "libdb/format/model.h"

/*
 * `spare` is scratch space for `count` rows. Returns how many rows remain at the start of `rows`.
 */
size_t op_rows_sort_and_merge(struct op_row *rows, struct op_row *spare, size_t count);
