/* A report's columns: one for each event and, where they were recorded apart, CPU and thread. */
#pragma once

#include "libpp/model/profile.h"

enum op_axis { OP_AXIS_CPU = 1, OP_AXIS_THREAD = 2, OP_AXIS_HOST = 4 };

struct op_column {
	const char *host;		/* NULL unless that is an axis */
	uint32_t event, cpu, tgid, tid; /* the last three may be OP_MERGED */
	uint64_t samples, weight;
};

struct op_columns {
	struct op_column *at;
	size_t len, cap;
	uint32_t *of_context;
	bool by_cpu, by_thread; /* whether any column is of one CPU, or one process */
};

void op_columns_init(struct op_columns *columns, const struct op_profile *profile, unsigned axes);
void op_columns_deinit(struct op_columns *columns);
/* The axes for a layout with columns side by side. Notes it if CPUs are merged to fit. */
unsigned op_columns_readable_axes(const struct op_profile *profile, const struct op_notes *notes);
/* For a format with one number to a line: the first event that has samples. Notes any others. */
uint32_t op_columns_single_event(const struct op_profile *profile, const struct op_notes *notes);
