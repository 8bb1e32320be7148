/*
 * Writes Chrome's Trace Event JSON, which Perfetto and speedscope read. Each thread has one slice
 * for its whole life, whose self time is the time that the thread ran. Calls and regions nest in
 * that slice, and waits nest in them.
 */
#include "libpp/views/caveats.h"
#include "libtrace/write/fields.h"
#include "libtrace/write/formats.h"

struct writer {
	const struct op_trace_output *output;
	bool has_begun;
};

static void begin_item(struct writer *writer)
{
	if (!writer->has_begun)
		writer->output->begin(writer->output);
	fputs(writer->has_begun ? ",\n" : "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n",
	      writer->output->out);
	writer->has_begun = true;
}

static void put_time(FILE *out, const char *key, uint64_t ns)
{
	fprintf(out, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

struct item {
	char phase; /* 'X' is a slice, 'i' an instant, and 'M' metadata. */
	const char *name, *category;
	uint64_t start_ns, duration_ns;
	json_t *arguments; /* `put_item` releases it. It may be NULL. */
};

static void put_item(struct writer *writer, const struct op_trace_thread *thread, struct item item)
{
	FILE *out = writer->output->out;
	json_auto_t *name = op_json_text(item.name && *item.name ? item.name : "[unnamed]");
	json_auto_t *arguments = item.arguments;

	begin_item(writer);
	fprintf(out, "{\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"cat\":\"%s\",\"name\":", item.phase,
		thread ? thread->pid : 0, thread ? thread->tid : 0, item.category);
	json_dumpf(name, out, JSON_ENCODE_ANY);
	put_time(out, "ts", item.start_ns);
	if (item.phase == 'X')
		put_time(out, "dur", item.duration_ns);
	if (item.phase == 'i')
		fprintf(out, ",\"s\":\"%c\"", thread ? 't' : 'g');
	if (json_object_size(arguments)) {
		fputs(",\"args\":", out);
		json_dumpf(arguments, out, JSON_COMPACT);
	}
	fputc('}', out);
}

static void put_event(void *writer, struct op_trace *trace, const struct op_trace_thread *thread,
		      const struct op_trace_event *event)
{
	enum op_trace_kind kind = event->kind;
	bool is_own_name =
		kind == OP_TRACE_CALL || kind == OP_TRACE_REGION || kind == OP_TRACE_MARK;
	struct op_time_range span = op_trace_extent(trace, thread, event);

	if (!op_trace_only_begins_slice(kind))
		put_item(writer, thread,
			 (struct item){ op_trace_kinds[kind].has_duration ? 'X' : 'i',
					is_own_name		 ? event->text
					: kind == OP_TRACE_FUTEX ? op_trace_futex_kind(trace, event)
								 : op_trace_kinds[kind].name,
					op_trace_groups[op_trace_group_of(event)],
					span.from_wall_ns, span.until_wall_ns - span.from_wall_ns,
					op_trace_arguments(trace, event) });
}

static void put_state(void *writer, struct op_trace *trace, const struct op_trace_thread *thread,
		      uint64_t from_ns, uint64_t until_ns)
{
	(void)trace;
	if (thread->state > OP_STATE_RUNNING)
		put_item(writer, thread,
			 (struct item){ 'X', op_trace_state_name(thread->state), "sched", from_ns,
					until_ns - from_ns, NULL });
}

static void put_thread(struct writer *writer, const struct op_trace *trace,
		       const struct op_trace_thread *thread)
{
	uint64_t from_ns = OP_MAX(thread->first_ns, trace->since_ns),
		 until_ns = OP_MIN(thread->last_ns, trace->until_ns);

	put_item(writer, thread,
		 (struct item){ 'X', thread->name, "thread", from_ns,
				OP_MAX(until_ns, from_ns) - from_ns, NULL });
	for (unsigned i = 0; *thread->name && i <= (thread->pid == thread->tid); i++)
		put_item(writer, thread,
			 (struct item){ 'M', i ? "process_name" : "thread_name", "thread",
					.arguments = json_pack("{so}", "name",
							       op_json_text(thread->name)) });
}

struct op_error *op_write_trace_chrome(const struct op_trace_output *output)
{
	OP_AUTO(op_trace_deinit) struct op_trace trace = { 0 };
	struct writer writer = { output, false };

	OP_TRY(op_trace_read(&trace, output->session_dir, &output->filter,
			     (struct op_trace_sink){ put_event, put_state, &writer },
			     output->notes));
	json_auto_t *metadata = op_trace_metadata(&trace);

	OP_EACH (thread, trace.threads)
		if ((*thread)->was_selected)
			put_thread(&writer, &trace, *thread);
	if (!writer.has_begun)
		begin_item(&writer);
	fputs("],\n\"otherData\": ", output->out);
	json_dumpf(metadata, output->out, 0);
	fputs("}\n", output->out);
	op_trace_explain(&trace, output->notes);
	return op_profile_check_whole(trace.profile);
}
