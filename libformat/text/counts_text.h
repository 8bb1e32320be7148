/* Counts as text, for people to read. */
#pragma once

#include "libformat/counts.h"

/* ocount's default layout, and the layout of --brief-format. Both follow OProfile's. */
extern const struct op_count_style op_text_counts, op_brief_counts;
