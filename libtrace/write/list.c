/* Writes optrace --list. Each event is written as it is read, so no list of them is kept. */
#include "libpp/views/caveats.h"
#include "libtrace/write/fields.h"
#include "libtrace/write/output.h"

struct listing {
	const struct op_trace_output *output;
	xmlTextWriter *xml;
	uint64_t count;
	bool has_begun;
};

static void begin(struct listing *listing)
{
	const struct op_trace_output *output = listing->output;

	if (listing->has_begun)
		return;
	listing->has_begun = true;
	output->begin(output);
	if (output->format == OP_TRACE_AS_TEXT) {
		fprintf(output->out, "%14s %3s %7s %-15s %-15s %8s  %s\n", "seconds", "cpu", "tid",
			"thread", "event", "took", "arguments");
	} else if (output->format == OP_TRACE_AS_JSON) {
		fputs("{\"schema\": 1, \"events\": [", output->out);
	} else {
		listing->xml = op_xml_begin(output->out);
		op_xml_open(listing->xml, "events");
		op_xml_number(listing->xml, "schema", 1);
	}
}

static void put_line(FILE *out, const struct op_trace_thread *thread,
		     const struct op_trace_event *event, json_t *arguments)
{
	OP_AUTO_FREE char *name = op_printable(thread ? thread->name : "-");
	const char *key;
	json_t *value;

	fprintf(out, "%4" PRIu64 ".%09" PRIu64 " ", event->time_ns / OP_SECOND,
		event->time_ns % OP_SECOND);
	if (thread)
		fprintf(out, "%3" PRIu64 " %7u ", event->cpu, thread->tid);
	else
		fprintf(out, "%3s %7s ", "-", "-");
	fprintf(out, "%-15s %-*s", *name ? name : "-", json_object_size(arguments) ? 15 : 0,
		op_trace_kinds[event->kind].name);
	if (json_object_size(arguments))
		fprintf(out, " %8s ",
			op_trace_kinds[event->kind].has_duration
				? op_brief_duration(event->duration_ns).text
				: "");
	json_object_foreach(arguments, key, value)
	{
		const char *text = json_string_value(value);

		fprintf(out, " %s=", key);
		if (text && !strpbrk(text, " \"="))
			fputs(text, out);
		else
			json_dumpf(value, out, JSON_ENCODE_ANY);
	}
	fputc('\n', out);
}

static json_t *object_of(const struct op_trace_thread *thread, const struct op_trace_event *event,
			 json_t *arguments)
{
	json_t *object = json_pack("{so ss ss}", "time_ns", op_json_number(event->time_ns), "event",
				   op_trace_kinds[event->kind].name, "group",
				   op_trace_groups[op_trace_group_of(event)]);

	if (op_trace_kinds[event->kind].has_duration)
		json_object_set_new(object, "duration_ns", op_json_number(event->duration_ns));
	if (thread) {
		json_object_set_new(object, "pid", op_json_number(thread->pid));
		json_object_set_new(object, "tid", op_json_number(thread->tid));
		json_object_set_new(object, "thread", op_json_text(thread->name));
		json_object_set_new(object, "cpu", op_json_number(event->cpu));
	}
	json_object_update(object, arguments);
	return object;
}

static void put_event(void *context, struct op_trace *trace, const struct op_trace_thread *thread,
		      const struct op_trace_event *event)
{
	struct listing *listing = context;
	FILE *out = listing->output->out;

	if (ferror(out))
		return;
	json_auto_t *arguments = op_trace_arguments(trace, event);
	json_auto_t *object = listing->output->format == OP_TRACE_AS_TEXT
				      ? NULL
				      : object_of(thread, event, arguments);

	begin(listing);
	if (!object) {
		put_line(out, thread, event, arguments);
	} else if (listing->xml) {
		op_put_json_as_xml(listing->xml, "event", object);
	} else {
		fputs(listing->count++ ? ",\n" : "\n", out);
		json_dumpf(object, out, 0);
	}
}

struct op_error *op_write_trace_list(const struct op_trace_output *output)
{
	OP_AUTO(op_trace_deinit) struct op_trace trace = { 0 };
	struct listing listing = { .output = output };
	struct op_error *err =
		op_trace_read(&trace, output->session_dir, &output->filter,
			      (struct op_trace_sink){ put_event, NULL, &listing }, output->notes);
	json_auto_t *metadata = err ? NULL : op_trace_metadata(&trace);

	if (!err)
		begin(&listing);
	if (metadata && listing.xml) {
		op_put_json_as_xml(listing.xml, "trace", metadata);
	} else if (metadata && output->format == OP_TRACE_AS_JSON) {
		fputs("],\n\"trace\": ", output->out);
		json_dumpf(metadata, output->out, 0);
		fputs("}\n", output->out);
	}
	if (listing.xml)
		op_xml_finish(listing.xml);
	OP_TRY(err);
	op_trace_explain(&trace, output->notes);
	return op_profile_check_whole(trace.profile);
}
