/*
 * The columns of opstat's tables. Each says how a figure or a name follows from a subject's
 * metrics.
 */
#pragma once

#include "libdb/format/metric_types.h"

enum op_stat_source {
	/* These have a peak too. With several metrics, they take the sum. */
	OP_STAT_LEVEL,	    /* A gauge at the end. */
	OP_STAT_RATE,	    /* A counter in each second. */
	OP_STAT_TIME_SHARE, /* A counter of time, as a percentage of the time that passed. */
	OP_STAT_CPU_SHARE,  /* A counter of a CPU, as a percentage of all of those. */
	OP_STAT_FULLNESS,   /* A gauge as a percentage of the gauge `whole`. */

	OP_STAT_TOTAL,
	OP_STAT_LATENCY, /* A counter of time, in milliseconds for each of the counters `whole`. */
	OP_STAT_FROM,	 /* These three are of the row's interval. */
	OP_STAT_UNTIL,
	OP_STAT_SECONDS,
	OP_STAT_NAME, /* These two are the subject's own. */
	OP_STAT_NUMBER,

	/* The rest are of a process. */
	OP_STAT_PID,
	OP_STAT_PARENT,
	OP_STAT_UID,
	OP_STAT_GROUP, /* Its group by the key `whole`. */
	OP_STAT_COMMAND_LINE,
	OP_STAT_START,
	OP_STAT_END,
	OP_STAT_EXIT_STATUS,
	OP_STAT_SIGNAL,
	OP_STAT_ENDING, /* Those two in a word, for text. */
};

/*
 * How text shows a figure. JSON and CSV have whole numbers for the first two, except in a rate. The
 * other two have one decimal and two.
 */
enum op_stat_style { OP_STYLE_COUNT, OP_STYLE_BYTES, OP_STYLE_PERCENT, OP_STYLE_DECIMAL };

struct op_stat_column {
	const char *name;  /* In CSV, JSON and --sort; NULL if only text has it. */
	const char *title; /* In text and --sort; NULL if text leaves it out. */
	enum op_stat_source source;
	enum op_stat_style style;
	uint64_t metrics, whole; /* Each has a bit for each metric. */
	const char *peak_title;	 /* If this is set, text always shows the peak too. */
	bool is_peak;		 /* A table sets this in the columns that it adds for peaks. */
};

/*
 * These lists end with a zeroed column. A table has those that name its rows, and then the figures.
 */
extern const struct op_stat_column *const op_stat_figures[OP_OF_PROCESS + 1];
extern const struct op_stat_column op_stat_process_before[], op_stat_process_after[];
/* The name of the column by which a table of each kind is sorted unless the user chooses. */
extern const char *const op_stat_orders[OP_OF_PROCESS + 1];
/* In a table of a fleet's hosts, these come before the machine's figures. */
extern const struct op_stat_column op_stat_host_before[];
