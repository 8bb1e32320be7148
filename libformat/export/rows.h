/* Internal to libformat: the profile as one flat list of records, for CSV and JSON. */
#pragma once

#include "libformat/report.h"

struct op_flat_row {
	const struct op_event_info *event;
	const char *host, *cgroup, *application, *image;
	const char *symbol;	 /* NULL in a report without symbols */
	uint32_t cpu, tgid, tid; /* or OP_MERGED */
	uint64_t samples, weight;
	double percent; /* of the event's weight */
};

/* Visits each combination that has samples and reaches the threshold, hottest symbol first. */
void op_each_flat_row(const struct op_report *report,
		      void (*visit)(void *context, const struct op_flat_row *row), void *context);
