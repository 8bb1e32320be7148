/* Writes opstat's tables as text. */
#pragma once

#include "libformat/stats.h"

void op_write_stats_text(const struct op_stat_report *report);
/*
 * Returns a cell as that text has it, such as "1.2G", or "-" if it is absent. The caller frees it.
 */
char *op_stat_cell_text(const struct op_stat_column *column, struct op_stat_cell cell);
