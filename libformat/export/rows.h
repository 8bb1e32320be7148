/* Flattens a profile into the rows that CSV and JSON share. */
#pragma once

#include "libformat/report.h"

/* The samples of one event that have the same labels, image and symbol. */
struct op_flat_row {
	const struct op_event_info *event;
	const char *host, *cgroup, *application, *image;
	const char *symbol;	 /* NULL in a report without symbols. */
	uint32_t cpu, tgid, tid; /* Each is OP_MERGED if samples are not kept apart by it. */
	uint64_t samples, weight;
	double percent; /* The row's share of the event's weight. */
};

/*
 * Visits each row that reaches the report's threshold, in the report's sort order. A row is valid
 * only during its visit.
 */
void op_each_flat_row(const struct op_report *report,
		      void (*visit)(void *context, const struct op_flat_row *row), void *context);
