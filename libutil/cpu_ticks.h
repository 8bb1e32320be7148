/* A CPU's line in /proc/stat. */
#pragma once

#include "libutil/base.h"

/* A guest's time is part of the first two. */
enum op_tick_column {
	OP_TICKS_USER,
	OP_TICKS_NICE,
	OP_TICKS_SYSTEM,
	OP_TICKS_IDLE,
	OP_TICKS_IOWAIT,
	OP_TICKS_IRQ,
	OP_TICKS_SOFTIRQ,
	OP_TICKS_STEAL,
	OP_TICK_COLUMNS
};

struct op_cpu_ticks {
	uint64_t user, kernel, all; /* `all` includes idle time. */
};

/* Sums up the columns, which are the text after the line's name. */
static inline struct op_cpu_ticks op_parse_cpu_ticks(char *columns)
{
	uint64_t ticks[OP_TICK_COLUMNS], all = 0;

	for (size_t i = 0; i < OP_TICK_COLUMNS; i++)
		all += ticks[i] = strtoull(columns, &columns, 10);
	return (struct op_cpu_ticks){ ticks[OP_TICKS_USER] + ticks[OP_TICKS_NICE],
				      ticks[OP_TICKS_SYSTEM] + ticks[OP_TICKS_IRQ] +
					      ticks[OP_TICKS_SOFTIRQ],
				      all };
}
