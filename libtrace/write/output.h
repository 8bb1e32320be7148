/* optrace's output. doc/tracing.md has the fields. */
#pragma once

#include "libformat/values.h"
#include "libformat/xml_writer.h"
#include "libtrace/read/summary.h"
#include "libutil/when.h"

enum op_trace_format {
	OP_TRACE_AS_TEXT,
	OP_TRACE_AS_JSON,
	OP_TRACE_AS_XML,
	OP_TRACE_AS_CHROME,
	OP_TRACE_AS_HTML
};

struct op_trace_output {
	FILE *out;
	enum op_trace_format format;
	const char *session_dir;
	struct op_trace_filter filter;
	uint64_t top; /* the rows of each table of text */
	const struct op_notes *notes;
	void (*begin)(const struct op_trace_output *output); /* before the first byte is written */
	const char *file;				     /* for that */
};

struct op_error *op_write_trace_list(const struct op_trace_output *output); /* Not as Chrome's. */
struct op_error *op_write_trace_report(const struct op_trace_output *output);

/* Internal. */
struct op_error *op_write_trace_chrome(const struct op_trace_output *output);
struct op_error *op_write_trace_html(const struct op_trace_output *output, json_t *summary);
/* Whether a picture shows it by a slice that other events make. */
bool op_trace_is_told_by_slices(enum op_trace_kind kind);
/* From the trace's start, and within the selected time and the thread's life. */
struct op_stretch op_trace_extent(const struct op_trace *trace,
				  const struct op_trace_thread *thread,
				  const struct op_trace_event *event);
void op_put_trace_text(const struct op_trace_output *output,
		       const struct op_trace_summary *summary);
/* What is particular to the event's kind. */
json_t *op_trace_arguments(struct op_trace *trace, const struct op_trace_event *event);
json_t *op_trace_facts(const struct op_trace *trace); /* Of the whole, once it has been read. */
/* Scalars become attributes. An array's items become elements, named in the singular. */
void op_put_json_as_xml(xmlTextWriter *xml, const char *element, json_t *object);
/* Three digits and a unit. */
struct op_time_text op_brief_duration(uint64_t span_ns);
