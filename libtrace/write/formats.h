/* The formats of a trace's report that have files of their own. report.c chooses among them. */
#pragma once

#include "libtrace/read/summary.h"
#include "libtrace/write/output.h"

#include <jansson.h>

/* Writes the summary as tables of text. */
void op_put_trace_text(const struct op_trace_output *output,
		       const struct op_trace_summary *summary);
/* Reads the trace, and writes each event as it arrives. */
struct op_error *op_write_trace_chrome(const struct op_trace_output *output);
/* Reads the trace again for the page's timeline. `summary` is the JSON report, and is borrowed. */
struct op_error *op_write_trace_html(const struct op_trace_output *output, json_t *summary);
