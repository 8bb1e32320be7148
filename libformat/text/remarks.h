/* The lines between the rows of a timeline: gaps, bookmarks and happenings. */
#pragma once

#include "libformat/report.h"

#define OP_REMARK "-- " /* Each of them starts with this. */

/* Writes what changed between an interval and the one before. */
void op_put_remarks_before(FILE *out, const struct op_profile *profile, size_t interval,
			   bool with_events);
/* Writes what happened in an interval, and the bookmark at its end. */
void op_put_remarks_after(FILE *out, const struct op_profile *profile, size_t interval);
