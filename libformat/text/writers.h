/* The writers and styles of plain text, for people to read. Most follow OProfile's layouts. */
#pragma once

#include "libformat/annotate.h"
#include "libformat/report.h"

/* Each of these writes one `enum op_view`; `op_write_tree` writes both trees. */
op_report_writer op_write_summary, op_write_symbols, op_write_call_graph, op_write_tree;
/* Lists the change in each symbol's share, from `report->older` to `report->profile`. */
op_report_writer op_write_comparison;
/* These write --timeline, --data and --sessions. */
op_report_writer op_write_timeline, op_write_data, op_write_inventory;

extern const struct op_listing_style op_text_listing;
/* Writes llvm-mca's model of the hottest loops. It uses no style. */
struct op_error *op_write_pipelines(const struct op_annotate *request);
