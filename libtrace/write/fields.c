#include "libtrace/write/fields.h"

#include <errno.h>

struct op_time_text op_brief_duration(uint64_t span_ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double number = (double)span_ns;
	struct op_time_text out;
	size_t unit = 0;

	for (; number >= 999.5 && unit + 1 < OP_LEN(units); unit++)
		number /= 1000;
	snprintf(out.text, sizeof out.text, "%.*f %s",
		 !unit || number >= 99.95 ? 0
		 : number >= 9.995	  ? 1
					  : 2,
		 number, span_ns ? units[unit] : "s");
	return out;
}

static void set_text(json_t *object, const char *key, const char *text)
{
	if (text && *text)
		json_object_set_new(object, key, op_json_text(text));
}

static void set_number(json_t *object, const char *key, uint64_t number)
{
	json_object_set_new(object, key, op_json_number(number));
}

static void set_data(json_t *object, struct op_trace *trace, const struct op_trace_event *event)
{
	OP_AUTO_FREE char *address = op_format("%#" PRIx64, event->subject);
	bool is_variable;
	const char *name = op_trace_data_name(trace, event, &is_variable);

	set_text(object, "address", address);
	set_text(object, is_variable ? "variable" : "mapping", name);
}

static void set_error(json_t *object, int64_t result)
{
	if (result < 0)
		set_text(object, "error",
			 strerror(result <= -OP_FIRST_RESTART_CODE ? EINTR : (int)-result));
}

static void set_file(json_t *object, const struct op_trace_event *event)
{
	bool moves = event->flags & (OP_TRACE_READS | OP_TRACE_WRITES);

	json_object_set_new(object, "fd", json_integer((int32_t)event->subject));
	set_text(object, "file", event->text);
	if (event->result >= 0 && !(event->flags & OP_TRACE_UNFINISHED))
		set_number(object,
			   !moves			   ? "result"
			   : event->flags & OP_TRACE_READS ? "read_bytes"
							   : "written_bytes",
			   (uint64_t)event->result);
	set_error(object, event->result);
}

static void set_waker(json_t *object, const struct op_trace *trace,
		      const struct op_trace_event *event)
{
	const struct op_trace_thread *waker = op_map_get(&trace->by_tid, event->subject);

	if (event->subject)
		set_number(object, "by_tid", event->subject);
	set_text(object, "by",
		 event->flags & OP_TRACE_BY_INTERRUPT ? "an interrupt"
		 : waker && !waker->has_ended	      ? waker->name
						      : NULL);
}

static void set_holder(json_t *object, struct op_trace *trace, const struct op_trace_event *event)
{
	struct op_trace_hold hold;

	if (!op_trace_longest_hold(trace, event, &hold))
		return;
	set_text(object, "holder", hold.thread->name);
	set_number(object, "holder_tid", hold.thread->tid);
	set_text(object, "holder_function", op_trace_site(trace, hold.stack).function);
}

json_t *op_trace_arguments(struct op_trace *trace, const struct op_trace_event *event)
{
	json_t *object = json_object();

	switch (event->kind) {
	case OP_TRACE_LOST:
		set_number(object, "records", event->subject);
		set_number(object, "within_ns", (uint64_t)event->result);
		break;
	case OP_TRACE_START:
		set_number(object, "parent_tid", event->subject);
		break;
	case OP_TRACE_FOUND:
	case OP_TRACE_BLOCK:
		set_text(object, "state",
			 op_trace_state_name(
				 event->flags & OP_TRACE_UNINTERRUPTIBLE ? OP_STATE_UNINTERRUPTIBLE
				 : event->kind == OP_TRACE_BLOCK || event->flags & OP_TRACE_ASLEEP
					 ? OP_STATE_SLEEPING
					 : OP_STATE_RUNNING));
		break;
	case OP_TRACE_WAKE:
		set_waker(object, trace, event);
		break;
	case OP_TRACE_FUTEX:
		set_text(object, "kind", op_trace_futex_kind(trace, event));
		set_data(object, trace, event);
		set_text(object, "callers", op_trace_site(trace, event->stack).chain);
		set_error(object, event->result);
		set_holder(object, trace, event);
		break;
	case OP_TRACE_FUTEX_WAKE:
		set_data(object, trace, event);
		set_text(object, "callers", op_trace_site(trace, event->stack).chain);
		break;
	case OP_TRACE_KILL:
	case OP_TRACE_SIGNAL:
		set_text(object, "signal", op_trace_signal_name(trace, event));
		if (event->result)
			set_number(object, "to_tid", (uint64_t)event->result);
		break;
	case OP_TRACE_MINOR_FAULT:
	case OP_TRACE_MAJOR_FAULT:
		set_data(object, trace, event);
		set_text(object, "function", op_trace_site(trace, event->stack).function);
		break;
	default:
		if (event->kind >= OP_TRACE_READ)
			set_file(object, event);
		else
			set_text(object, "name", event->text);
	}
	if (event->flags & OP_TRACE_UNFINISHED)
		json_object_set_new(object, "unfinished", json_true());
	return object;
}

static void add_note(void *notes, const char *text)
{
	json_array_append_new(notes, json_pack("{so}", "text", op_json_text(text)));
}

json_t *op_trace_metadata(const struct op_trace *trace)
{
	json_t *notes = json_array();

	op_trace_explain(trace, &(struct op_notes){ add_note, notes });
	return json_pack("{so ss so so so ss so}", "host", op_json_text(trace->host), "start",
			 op_iso_time_text(trace->origin_wall_ns).text, "duration_ns",
			 op_json_number(trace->end_ns), "event_count",
			 op_json_number(trace->events), "lost", op_json_number(trace->lost),
			 "ending",
			 trace->ending == OP_TRACE_STOP ? "whole"
			 : trace->ending		? "limit"
							: "broken",
			 "notes", notes);
}

void op_put_json_as_xml(xmlTextWriter *xml, const char *element, json_t *object)
{
	const char *key;
	json_t *value;

	op_xml_open(xml, element);
	json_object_foreach(object, key, value)
	{
		if (json_is_string(value))
			xmlTextWriterWriteAttribute(xml, BAD_CAST key,
						    BAD_CAST json_string_value(value));
		else if (json_is_integer(value))
			xmlTextWriterWriteFormatAttribute(xml, BAD_CAST key, "%lld",
							  json_integer_value(value));
		else if (json_is_boolean(value))
			op_xml_text(xml, key, json_is_true(value) ? "true" : "false");
	}
	json_object_foreach(object, key, value)
	{
		for (size_t i = 0; i < json_array_size(value); i++) {
			OP_AUTO_FREE char *singular = op_memdup(key, strlen(key) - 1);

			op_put_json_as_xml(xml, singular, json_array_get(value, i));
		}
	}
	op_xml_close(xml);
}

bool op_trace_only_begins_slice(enum op_trace_kind kind)
{
	return kind == OP_TRACE_RUN || kind == OP_TRACE_BLOCK || kind == OP_TRACE_PREEMPT ||
	       kind == OP_TRACE_REGION_BEGIN;
}

struct op_time_range op_trace_extent(const struct op_trace *trace,
				     const struct op_trace_thread *thread,
				     const struct op_trace_event *event)
{
	uint64_t start_ns = OP_MAX(event->time_ns - event->duration_ns,
				   OP_MAX(trace->since_ns, thread ? thread->first_ns : 0));

	return (struct op_time_range){ start_ns,
				       OP_MAX(OP_MIN(event->time_ns, trace->until_ns), start_ns) };
}
