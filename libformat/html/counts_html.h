/* Counts as an HTML page, with a series of values over time for each thing that is counted. */
#pragma once

#include "libformat/counts.h"

/* This style collects the blocks in memory, and writes the page at the end. */
extern const struct op_count_style op_html_counts;
