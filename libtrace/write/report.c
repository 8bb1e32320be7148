/* Writes optrace --report. The summary is built as a JSON tree, which XML and HTML use too. */
#include "libpp/views/caveats.h"
#include "libtrace/write/fields.h"
#include "libtrace/write/formats.h"

#define NUMBER(from, field) #field, op_json_number((from)->field)

/* Adds the durations to `object`, and returns it. */
static json_t *with_durations(json_t *object, const struct op_durations *is)
{
	json_object_update_new(object,
			       json_pack("{so so so so}", NUMBER(is, count), NUMBER(is, total_ns),
					 NUMBER(is, longest_ns), NUMBER(is, unfinished)));
	return object;
}

static json_t *threads_of(const struct op_trace *trace)
{
	static const char *const keys[OP_STATE_COUNT] = { "unknown_ns", "running_ns", "waiting_ns",
							  "sleeping_ns", "uninterruptible_ns" };
	json_t *list = json_array();

	OP_EACH (entry, trace->threads) {
		const struct op_trace_thread *thread = *entry;

		if (!thread->was_selected)
			continue;
		json_t *object =
			json_pack("{so so so so so so so}", NUMBER(thread, pid),
				  NUMBER(thread, tid), "name", op_json_text(thread->name),
				  NUMBER(thread, blocks), NUMBER(thread, preemptions),
				  NUMBER(thread, minor_faults), NUMBER(thread, major_faults));

		for (size_t i = 0; i < OP_STATE_COUNT; i++)
			json_object_set_new(object, keys[i],
					    op_trace_has_states(trace)
						    ? op_json_number(thread->state_ns[i])
						    : json_null());
		json_array_append_new(list, object);
	}
	return list;
}

static json_t *locks_of(const struct op_trace_summary *summary)
{
	json_t *list = json_array();

	OP_EACH (lock, summary->locks) {
		OP_AUTO_FREE char *address = op_format("%#" PRIx64, lock->address);
		json_t *callers = json_array();

		OP_EACH (caller, lock->callers)
			json_array_append_new(callers,
					      with_durations(json_pack("{so}", "stack",
								       op_json_text(caller->chain)),
							     &caller->is));
		json_t *holders = json_array();

		OP_EACH (holder, lock->holders)
			json_array_append_new(
				holders,
				with_durations(json_pack("{so so so}", NUMBER(holder->thread, tid),
							 "name", op_json_text(holder->thread->name),
							 "stack", op_json_text(holder->chain)),
					       &holder->is));
		json_array_append_new(
			list,
			with_durations(json_pack("{ss so ss so so so so so so}", "kind", lock->kind,
						 NUMBER(lock, pid), "address", address, "variable",
						 op_json_text(lock->variable), "mapping",
						 op_json_text(lock->mapping),
						 NUMBER(lock, longest_from_ns),
						 NUMBER(lock, longest_tid), "callers", callers,
						 "holders", holders),
				       &lock->is));
	}
	return list;
}

static json_t *files_of(const struct op_trace_summary *summary)
{
	json_t *list = json_array();

	OP_EACH (file, summary->files)
		json_array_append_new(
			list,
			with_durations(json_pack("{so ss so so so so so}", "name",
						 op_json_text(file->name), "group",
						 file->is_ipc ? "ipc" : "io", NUMBER(file, reads),
						 NUMBER(file, read_bytes), NUMBER(file, writes),
						 NUMBER(file, written_bytes), NUMBER(file, errors)),
				       &file->is));
	return list;
}

static json_t *histogram_of(const struct op_trace_total *total)
{
	json_t *buckets = json_array();

	for (size_t i = 0; i < OP_BUCKETS; i++)
		if (total->buckets[i])
			json_array_append_new(
				buckets, json_pack("{so so so}", "from_ns",
						   op_json_number(i ? OP_BUCKET_END_NS(i - 1) : 0),
						   "until_ns", op_json_number(OP_BUCKET_END_NS(i)),
						   "count", op_json_number(total->buckets[i])));
	return with_durations(
		json_pack("{so so}", "name", op_json_text(total->name), "buckets", buckets),
		&total->is);
}

static json_t *totals_of(const struct op_trace_summary *summary, enum op_total_kind kind)
{
	json_t *list = json_array();
	bool is_signal = kind == OP_TOTAL_SIGNAL;

	OP_EACH (total, summary->totals[kind])
		json_array_append_new(list, kind < OP_TOTAL_SIGNAL
						    ? histogram_of(total)
						    : json_pack("{so so so}",
								is_signal ? "name" : "function",
								op_json_text(total->name),
								is_signal ? "received" : "minor",
								op_json_number(total->is.count),
								is_signal ? "sent" : "major",
								op_json_number(total->other)));
	return list;
}

static json_t *tree_of(const struct op_trace_summary *summary)
{
	static const char *const keys[OP_TOTAL_KINDS] = { "histograms", "functions", "regions",
							  "signals", "faults" };
	json_t *tree = json_pack("{si}", "schema", 1), *marks = json_array();

	json_object_update_new(tree, op_trace_metadata(&summary->trace));
	json_object_set_new(tree, "threads", threads_of(&summary->trace));
	json_object_set_new(tree, "locks", locks_of(summary));
	json_object_set_new(tree, "files", files_of(summary));
	for (enum op_total_kind kind = 0; kind < OP_TOTAL_KINDS; kind++)
		json_object_set_new(tree, keys[kind], totals_of(summary, kind));
	OP_EACH (mark, summary->marks)
		json_array_append_new(marks, json_pack("{so so so}", NUMBER(mark, time_ns),
						       NUMBER(mark, tid), "name",
						       op_json_text(mark->text)));
	json_object_set_new(tree, "marks", marks);
	return tree;
}

struct op_error *op_write_trace_report(const struct op_trace_output *output)
{
	OP_AUTO(op_trace_summary_deinit) struct op_trace_summary summary = { 0 };

	if (output->format == OP_TRACE_AS_CHROME)
		return op_write_trace_chrome(output);
	OP_TRY(op_trace_sum_up(&summary, output->session_dir, &output->filter, output->notes));
	json_auto_t *tree = output->format == OP_TRACE_AS_TEXT ? NULL : tree_of(&summary);

	output->begin(output);
	if (!tree) {
		op_put_trace_text(output, &summary);
	} else if (output->format == OP_TRACE_AS_HTML) {
		OP_TRY(op_write_trace_html(output, tree));
	} else if (output->format == OP_TRACE_AS_JSON) {
		json_dumpf(tree, output->out, JSON_INDENT(1));
		fputc('\n', output->out);
	} else {
		xmlTextWriter *xml = op_xml_begin(output->out);

		op_put_json_as_xml(xml, "trace", tree);
		op_xml_finish(xml);
	}
	op_trace_explain(&summary.trace, output->notes);
	return op_profile_check_whole(summary.trace.profile);
}
