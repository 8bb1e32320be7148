/*
 * The metrics (libdb/format/metrics.h) of the windows that a query selected, and what happened in
 * them. Its strings belong to the profile that holds it.
 */
#pragma once

#include "libdb/format/metrics.h"
#include "libdb/format/process.h"
#include "libutil/text.h"

struct op_happened {
	uint64_t wall_ns; /* When it first happened. */
	uint64_t count;
	const char *text;
	uint32_t type; /* enum op_happening */
	uint32_t interval;
};

/* One host of a fleet in one interval. Its one subject is a machine that is named for the host. */
struct op_host_metrics {
	struct op_metrics metrics;
	uint32_t interval;
};

/* A zeroed history is empty. */
struct op_history {
	/*
	 * There is a set for each interval of the timeline, up to the last that has metrics, or one
	 * set if there is no timeline. A process's number is its position in `processes`. If the
	 * query joins processes, such a subject is named for its group instead.
	 */
	OP_VEC(struct op_metrics) intervals;
	/* A fleet has these instead, in order of interval, since each host has its own measured
	 * time. */
	OP_VEC(struct op_host_metrics) hosts;
	OP_VEC(struct op_process_info) processes;
	/* They are in order of interval, and then of time. */
	OP_VEC(struct op_happened) happenings;
	struct op_list absences; /* Each says what was not measured, and why. */
	uint64_t measured_ns;	 /* It is 0 if no selected window has metrics. */
};

/* Returns an interval's metrics, which may be empty. */
const struct op_metrics *op_history_at(const struct op_history *history, size_t interval);
/* Returns a happening's text, with how often it happened if that is more than once. Free it. */
char *op_describe_happening(const struct op_happened *happened);
void op_history_deinit(struct op_history *history);
