/* Counts for other programs to read. The three formats have the same fields. */
#pragma once

#include "libformat/counts.h"

extern const struct op_count_style op_csv_counts, op_json_counts, op_xml_counts;
