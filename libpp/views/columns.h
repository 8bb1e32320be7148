/*
 * A report has a column for each event. An axis divides those columns further, by CPU, thread or
 * host, as far as the samples were kept apart by that label.
 */
#pragma once

#include "libpp/model/profile.h"

/* The axes, as bits. */
enum op_axis { OP_AXIS_CPU = 1, OP_AXIS_THREAD = 2, OP_AXIS_HOST = 4 };

struct op_column {
	const char *host; /* It is NULL unless hosts are an axis. */
	/* The last three are OP_MERGED unless they are kept apart. */
	uint32_t event, cpu, tgid, tid;
	/* The column's totals. */
	uint64_t samples, weight;
};

/* The columns, in order of event, host, thread and CPU. */
struct op_columns {
	struct op_column *at;
	size_t len, cap;
	/* The column of each of the profile's contexts. */
	uint32_t *of_context;
	bool by_cpu, by_thread; /* Whether any column is of one CPU; or of one process or thread. */
};

/* Makes the profile's columns. `axes` is a set of enum op_axis. */
void op_columns_init(struct op_columns *columns, const struct op_profile *profile, unsigned axes);
void op_columns_deinit(struct op_columns *columns);
/*
 * Returns the axes for a layout that puts columns side by side. If CPUs are merged to keep it
 * readable, a note says so.
 */
unsigned op_columns_readable_axes(const struct op_profile *profile, const struct op_notes *notes);
/*
 * Returns the first event that has samples, for a format that shows only one event. If other events
 * have samples too, a note says so.
 */
uint32_t op_columns_single_event(const struct op_profile *profile, const struct op_notes *notes);
