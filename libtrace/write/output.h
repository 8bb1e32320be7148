/*
 * Writes a stored trace for optrace, as a list of its events or as a report that sums them up.
 * doc/tracing.md describes the fields.
 */
#pragma once

#include "libtrace/read/trace.h"

#include <stdio.h>

enum op_trace_format {
	OP_TRACE_AS_TEXT,
	OP_TRACE_AS_JSON,
	OP_TRACE_AS_XML,
	OP_TRACE_AS_CHROME, /* Chrome's Trace Event JSON. */
	OP_TRACE_AS_HTML
};

/* The request to a writer, which borrows everything in it. */
struct op_trace_output {
	FILE *out; /* The caller checks it for write errors. */
	enum op_trace_format format;
	const char *session_dir; /* The directory that holds the trace. */
	struct op_trace_filter filter;
	uint64_t top; /* The most rows that a table of the text report shows. */
	const struct op_notes *notes;
	/*
	 * The writer calls this just before its first byte. A tool that empties its output file
	 * here keeps the old contents when the trace cannot be opened.
	 */
	void (*begin)(const struct op_trace_output *output);
	const char *file; /* The output file's path, or NULL. Only `begin` reads it. */
};

/* Lists the selected events in order of time. The format must be text, JSON or XML. */
struct op_error *op_write_trace_list(const struct op_trace_output *output);
/*
 * Writes the summary in any format. Chrome's format has no summary, and holds the events instead.
 */
struct op_error *op_write_trace_report(const struct op_trace_output *output);
