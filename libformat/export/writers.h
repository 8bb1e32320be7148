/* The writers and styles whose output other programs read. doc/formats.md describes the formats. */
#pragma once

#include "libformat/annotate.h"
#include "libformat/report.h"

op_report_writer op_write_xml;
/* CSV and JSON have writers for --timeline, --data and --sessions too. */
op_report_writer op_write_csv, op_write_timeline_csv, op_write_data_csv, op_write_inventory_csv;
op_report_writer op_write_json, op_write_timeline_json, op_write_data_json, op_write_inventory_json;
/* These need a profile that was loaded with OP_DEPTH_STACKS. */
op_report_writer op_write_folded, op_write_pprof, op_write_callgrind;

extern const struct op_listing_style op_xml_listing;

/* These write a comparison. */
op_report_writer op_write_comparison_csv, op_write_comparison_json;
