/*
 * Writes a profile in each of opreport's formats. Every function here takes the same request, and
 * leaves it to the caller to check the stream for errors. Names are made safe for the format.
 */
#pragma once

#include "libpp/annotate/source_file.h"
#include "libpp/load/inventory.h"
#include "libpp/views/table.h"

#include <stdio.h>

enum op_view {
	OP_VIEW_SUMMARY,
	OP_VIEW_SYMBOLS,
	OP_VIEW_CALL_GRAPH,
	OP_VIEW_TREE,
	OP_VIEW_CALLERS_TREE
};

struct op_report {
	struct op_profile *profile;
	struct op_profile *older;	      /* to compare with, or NULL */
	const struct op_inventory *inventory; /* for a list of sessions, which has no profile */
	FILE *out;
	const char *command_line, *specification;
	const char *merge; /* as it was typed, or NULL */

	enum op_view view;
	struct op_sort sort;
	double threshold;
	bool by_cgroup, by_mapping;
	bool details, debug_info, addresses, accumulated;
	bool whole_paths, no_header, global_percent, color;

	/* For HTML. */
	bool no_source;
	struct op_source_search search;
	const char *pipeline_cpu; /* NULL chooses */
};

typedef struct op_error *op_report_writer(const struct op_report *report);

op_report_writer op_write_summary;
op_report_writer op_write_symbols;
op_report_writer op_write_call_graph;
op_report_writer op_write_tree;
op_report_writer op_write_xml;
op_report_writer op_write_csv;
op_report_writer op_write_json;
op_report_writer op_write_folded;
op_report_writer op_write_pprof;
op_report_writer op_write_callgrind;
op_report_writer op_write_html, op_write_svg;
op_report_writer op_write_comparison;
op_report_writer op_write_timeline, op_write_timeline_csv, op_write_timeline_json;
op_report_writer op_write_data, op_write_data_csv, op_write_data_json;
op_report_writer op_write_inventory, op_write_inventory_csv, op_write_inventory_json;

/* The keys that every table of symbols has. */
static inline unsigned op_report_symbol_keys(const struct op_report *report)
{
	return (report->by_cgroup ? OP_BY_CGROUP : 0) | OP_BY_APPLICATION | OP_BY_IMAGE |
	       OP_BY_SYMBOL;
}
