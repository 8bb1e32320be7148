/* The request to a writer of opstat's tables, which borrows everything in it. */
#pragma once

#include "libpp/views/stats.h"

#include <stdio.h>

struct op_stat_report {
	const struct op_stats *stats;
	FILE *out;
	bool no_header;
	/* The rest is for text. CSV and JSON always have every column. */
	bool shows_peaks; /* Peaks take the place of means and last levels. */
	bool is_in_order; /* The rows are in order of time, so remarks can stand between them. */
	size_t width;	  /* Lines are cut to this many columns; 0 for no limit. */
};
