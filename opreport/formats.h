/*
 * opreport's output formats. A format's row names its writers, and says what they need from the
 * profile and which flags they obey. libformat/report.h lists the steps that add a format.
 */
#pragma once

#include "libformat/report.h"

/* The flags that only some formats take, as bits. The other formats refuse them. */
enum format_flag {
	TAKES_DETAILS = 1 << 0,
	TAKES_TREE = 1 << 1,
	TAKES_ACCUMULATED = 1 << 2,
	TAKES_GLOBAL_PERCENT = 1 << 3,
	TAKES_SHOW_ADDRESS = 1 << 4,
	TAKES_CALLGRAPH = 1 << 5,
	TAKES_DEBUG_INFO = 1 << 6,
	TAKES_GROUP_BY = 1 << 7,
	TAKES_SOURCE = 1 << 8, /* The flags that only the page takes, such as --no-source. */
	TAKES_ABSOLUTE = 1 << 9,
};

/* Whether the output says which events were substituted. If it does not, a note on stderr does. */
enum heading { HEADING_NONE, HEADING_UNLESS_NO_HEADER, HEADING_ALWAYS };

/* A row needs only a name and `write`. */
struct format {
	const char *name;     /* The value of --format. */
	const char *own_flag; /* Another flag that selects the format, or NULL. */

	op_report_writer *write;
	/* If one of these writers is NULL, the format refuses that kind of report. */
	op_report_writer *write_comparison, *write_timeline, *write_sessions, *write_data;
	unsigned takes; /* A set of enum format_flag. */

	/* What the writers need from the profile. */
	enum op_depth least_depth; /* A flag such as --symbols may ask for more. */
	bool needs_offsets;	   /* Samples at different addresses of a symbol stay apart. */
	bool needs_addresses;	   /* Each body that a JIT compiled is a symbol of its own. */
	bool needs_cgroups;	   /* A fleet's cgroups stay apart even without --group-by. */
	bool needs_timeline; /* `write` includes a timeline, and --timeline sets its interval. */
	unsigned metrics;    /* A bit for each enum op_subject_kind that `write` shows. */

	/* What the output is like. */
	enum heading heading;
	bool has_flat_rows; /* Each row of `write` has a column for the host and for the cgroup. */
	bool has_only_counts; /* It has samples and no weights; see `op_even_out_samples`. */
	bool is_picture; /* A browser shows it, so it cannot be sorted or sent to a terminal. */
	/* If the output is binary, this is the file name to suggest in place of a terminal. */
	const char *binary_file;
};

/* The first row is the default. A row whose name is NULL ends the table. */
extern const struct format formats[];

/* Finds the format with this name, in any letter case. The error lists the names. */
struct op_error *format_find(const char *name, const struct format **format);
/* Returns the names as a phrase for --help. The caller frees it. */
char *format_help(void);
