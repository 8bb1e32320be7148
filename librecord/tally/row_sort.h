/* Puts the samples of one group in order, and adds up those that are alike. */
#pragma once

#include "libdb/format/model.h"

/* `spare` has room for `count` rows. Returns how many rows are left, at the start of `rows`. */
size_t op_rows_sort_and_merge(struct op_row *rows, struct op_row *spare, size_t count);
