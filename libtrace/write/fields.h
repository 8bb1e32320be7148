/*
 * Describes a trace and its events once, for all the formats. A slice is a span of time that a
 * timeline draws as a bar.
 */
#pragma once

#include "libformat/values.h"
#include "libformat/xml_writer.h"
#include "libtrace/read/trace.h"
#include "libutil/when.h"

/* Returns an object with the fields that are particular to the event's kind. The caller owns it. */
json_t *op_trace_arguments(struct op_trace *trace, const struct op_trace_event *event);
/* Returns an object that describes a trace once it has been read. The caller owns it. */
json_t *op_trace_metadata(const struct op_trace *trace);
/*
 * Writes a JSON object as an XML element. Its strings, integers and booleans become attributes. The
 * items of an array become child elements, named by the array's key without its final "s".
 */
void op_put_json_as_xml(xmlTextWriter *xml, const char *element, json_t *object);

/* Returns whether a timeline omits such events, because they only begin a state or a region. */
bool op_trace_only_begins_slice(enum op_trace_kind kind);
/*
 * Returns the event's span in nanoseconds since the trace began, not in wall time. The span is
 * clipped to the selected time and to the thread's start. `thread` may be NULL.
 */
struct op_time_range op_trace_extent(const struct op_trace *trace,
				     const struct op_trace_thread *thread,
				     const struct op_trace_event *event);
/* Formats a duration with three significant digits and a unit, such as "1.25 ms". */
struct op_time_text op_brief_duration(uint64_t span_ns);
