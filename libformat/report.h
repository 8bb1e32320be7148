/*
 * A report is what opreport prints: one view of a profile, in one output format. A writer is the
 * function that produces the bytes. Every writer takes the same `struct op_report`, and makes the
 * profile's names safe for its format.
 *
 * To add an output format to opreport:
 *  1. Write its writer in a new C file in export/, or in html/ if a browser shows the output.
 *     export/folded.c is a short example. The Makefile finds the new file.
 *  2. Declare the writer in that folder's writers.h.
 *  3. Add a row to the table in opreport/formats.c. --format, its help and the checks of the other
 *     flags all read that table.
 *  4. Describe the format in doc/man/opreport.1, and add its name to packaging/completion.bash.
 */
#pragma once

#include "libpp/annotate/source_file.h"
#include "libpp/load/inventory.h"
#include "libpp/views/table.h"

#include <stdio.h>

/* What a report lists. --timeline, --data and --sessions have writers of their own instead. */
enum op_view {
	OP_VIEW_SUMMARY,     /* Applications and their images. */
	OP_VIEW_SYMBOLS,     /* Functions. */
	OP_VIEW_CALL_GRAPH,  /* Functions, each with its callers and callees. */
	OP_VIEW_TREE,	     /* The call tree, top-down. */
	OP_VIEW_CALLERS_TREE /* The call tree, bottom-up. */
};

/* The request to a writer, which borrows everything in it. A zero member asks for the default. */
struct op_report {
	struct op_profile *profile;
	struct op_profile *older;	      /* The baseline of a comparison, or NULL. */
	const struct op_inventory *inventory; /* --sessions lists this, and has no profile. */
	FILE *out;

	/* Some formats quote what the user typed. */
	const char *command_line;
	const char *specification; /* The words that select samples, such as "event:cycles". */
	const char *merge;	   /* The value of --merge, or NULL. */

	enum op_view view;
	struct op_sort sort;
	double threshold; /* Lines with a smaller percentage are left out. */
	uint64_t top;	  /* Text has at most so many applications or symbols. opreport sets it. */
	size_t width;	  /* The columns of the terminal that text is for, or 0. */
	bool by_group;	  /* Put the groups that `op_profile_group` gives apart. */
	bool absolute;	  /* Show amounts, such as seconds, and compare by rate. */
	bool by_mapping;  /* --data lists mappings instead of variables. */
	bool details;	  /* List the sampled addresses of each function. */
	bool debug_info;  /* Show source files and line numbers. */
	bool addresses;	  /* Show the address of each line. */
	bool accumulated; /* Show running totals. */
	bool global_percent; /* A nested line shows its share of the total, not of its parent. */
	bool whole_paths, no_header, color;

	bool weighs_resources_only; /* pprof gives memory, I/O and waits no count of samples. */

	/* Only the HTML page reads these. */
	bool command_lines;		/* Include the processes' arguments. */
	struct json_t *findings;	/* What opwhy found, to show at the top; or NULL. */
	bool no_source;			/* Leave the text of source files out. */
	struct op_source_search search; /* Where to look for source files. */
	const char *pipeline_cpu;	/* The CPU that llvm-mca models; NULL picks a default. */
};

/* Writes the report to `report->out`. The caller checks that stream for write errors. */
typedef struct op_error *op_report_writer(const struct op_report *report);

/* Returns the set of `enum op_by` by which the report's table of symbols is keyed. */
static inline unsigned op_report_symbol_keys(const struct op_report *report)
{
	return (report->by_group ? OP_BY_GROUP : 0) | OP_BY_APPLICATION | OP_BY_IMAGE |
	       OP_BY_SYMBOL;
}

/* Returns the width of a field of samples. Those of resources are large numbers. */
static inline size_t op_samples_width(const struct op_profile *profile)
{
	return profile->events.len &&
			       op_is_resource(profile->events.at[profile->events.len - 1].info.kind)
		       ? 14
		       : 9;
}

/* Returns the word for an event's numbers: "samples", "usec", "bytes", or "count" of executions. */
static inline const char *op_samples_title(const struct op_profile *profile, uint32_t event)
{
	if (profile->query->origin.counts.len)
		return "count";
	if (event >= profile->events.len || !op_counts_amounts(profile->events.at[event].info.kind))
		return "samples";
	return profile->events.at[event].info.unit == OP_UNIT_BYTES ? "bytes" : "usec";
}
