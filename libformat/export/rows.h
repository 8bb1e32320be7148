/* Flattens a profile into the rows that CSV and JSON share. */
#pragma once

#include "libformat/report.h"

/* The samples of one event that have the same labels, image and symbol. */
struct op_flat_row {
	const struct op_event_info *event;
	const char *host, *cgroup, *application, *image;
	const char
		*owner; /* Its group by a fact about a process, or NULL. The cgroup is then NULL. */
	const char *symbol;	 /* NULL in a report without symbols. */
	uint32_t cpu, tgid, tid; /* Each is OP_MERGED if samples are not kept apart by it. */
	uint64_t samples, weight;
	double percent;	     /* The row's share of the event's weight. */
	double amount, rate; /* See libpp/views/amounts.h. */
	const char *amount_unit;
};

/* Whether the rows have an `owner`. */
static inline bool op_rows_have_owners(const struct op_report *report)
{
	return report->profile->query->group.key >= OP_KEY_PROCESS;
}

/* Returns the name of that field. "unit" is taken, by the unit of the weight. */
static inline const char *op_owner_field(const struct op_report *report)
{
	return report->profile->query->group.key == OP_KEY_UNIT
		       ? "systemd_unit"
		       : op_profile_group_title(report->profile);
}

/*
 * Visits each row that reaches the report's threshold, in the report's sort order. A row is valid
 * only during its visit.
 */
void op_each_flat_row(const struct op_report *report,
		      void (*visit)(void *context, const struct op_flat_row *row), void *context);
