/* Writes opstat's tables as CSV and JSON. */
#pragma once

#include "libformat/stats.h"

void op_write_stats_csv(const struct op_stat_report *report);
void op_write_stats_json(const struct op_stat_report *report);
