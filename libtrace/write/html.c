/*
 * Writes a trace's HTML page, whose data is `TraceData` in libformat/viewer/types.d.ts. The page
 * has the summary and a timeline. Each thread has a lane there, and a lane has four tracks of
 * slices.
 */
#include "libformat/html/page.h"
#include "libtrace/write/fields.h"
#include "libtrace/write/formats.h"

#include <errno.h>

#define MOST_SLICES 300000 /* Beyond this number, short neighbouring slices are merged. */

/* The viewer's script relies on this order. */
enum track { STATES, WAITS, CALLS, MOMENTS, TRACKS };

struct slice {
	uint64_t from_ns, until_ns;
	uint64_t count;	     /* How many slices were merged into this one. */
	uint64_t longest_ns; /* The length of the longest, which gives the label and the style. */
	const char *label, *style;
};

struct lane {
	const struct op_trace_thread *thread; /* NULL for the events that belong to no thread. */
	OP_VEC(struct slice) tracks[TRACKS];
};

struct lanes {
	OP_VEC(struct lane) all;
	struct op_index index;
	size_t slices, most_slices;
	uint64_t grain_ns; /* Neighbours are merged if together they span less than this. */
};

/*
 * Merges `next` into `last` if together they span less than the grain, and returns whether it did.
 */
static bool try_merge(struct slice *last, const struct slice *next, uint64_t grain_ns)
{
	uint64_t from_ns = OP_MIN(last->from_ns, next->from_ns),
		 until_ns = OP_MAX(last->until_ns, next->until_ns);
	uint64_t count = last->count + next->count;

	if (until_ns - from_ns >= grain_ns)
		return false;
	if (next->longest_ns > last->longest_ns)
		*last = *next;
	last->from_ns = from_ns;
	last->until_ns = until_ns;
	last->count = count;
	return true;
}

/* Doubles the grain until enough slices have merged, or until it reaches 1% of `length_ns`. */
static void downsample(struct lanes *lanes, uint64_t length_ns)
{
	while (lanes->slices > lanes->most_slices / 4 * 3 && lanes->grain_ns < length_ns / 100) {
		lanes->grain_ns = OP_MAX(2 * lanes->grain_ns, 1000);
		OP_EACH (lane, lanes->all) {
			for (enum track track = 0; track < TRACKS; track++) {
				struct slice *at = lane->tracks[track].at;
				size_t kept = 0;

				OP_EACH (slice, lane->tracks[track])
					if (!kept ||
					    !try_merge(&at[kept - 1], slice, lanes->grain_ns))
						at[kept++] = *slice;
				lanes->slices -= lane->tracks[track].len - kept;
				lane->tracks[track].len = kept;
			}
		}
	}
	/* With very many threads, there may be no neighbours to merge, so the limit must rise. */
	lanes->most_slices = OP_MAX(lanes->most_slices, lanes->slices + MOST_SLICES / 4);
}

static void add_slice(struct lanes *lanes, const struct op_trace_thread *thread, enum track track,
		      struct slice slice)
{
	struct lane key = { .thread = thread };
	uint32_t number = OP_INTERN(lanes->index, lanes->all, &key, sizeof(void *));
	struct lane *lane = &lanes->all.at[number];
	size_t count = lane->tracks[track].len;

	slice.count = 1;
	slice.longest_ns = slice.until_ns - slice.from_ns;
	if (count && thread &&
	    try_merge(&lane->tracks[track].at[count - 1], &slice, lanes->grain_ns))
		return;
	OP_PUSH(lane->tracks[track], slice);
	if (++lanes->slices > lanes->most_slices)
		downsample(lanes, slice.until_ns);
}

/* The kernel's words for how a futex wait ends would mislead, so they are replaced. */
static const char *ending_of(const struct op_trace_event *event, const char *error)
{
	return event->kind != OP_TRACE_FUTEX ? error
	       : event->result == -EAGAIN    ? "(it changed before the thread slept)"
	       : event->result == -ETIMEDOUT ? "(timed out)"
					     : error;
}

/* A label omits byte counts and addresses, so that many slices can share it. */
static const char *label_of(struct op_trace *trace, const struct op_trace_event *event)
{
	/* Each argument, the text before it, and the argument with the thread ID that it goes with.
	 */
	static const char *const parts[][3] = {
		{ "kind", " " },
		{ "name", " " },
		{ "file", " " },
		{ "variable", " " },
		{ "signal", " " },
		{ "function", " " },
		{ "by", " by ", "by_tid" },
		{ "error", " " },
		{ "holder", ", held by ", "holder_tid" },
		{ "holder_function", " and released in " },
		{ "callers", ", in " },
	};
	json_auto_t *arguments = op_trace_arguments(trace, event);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	if (event->kind != OP_TRACE_FUTEX && event->kind != OP_TRACE_CALL &&
	    event->kind != OP_TRACE_REGION)
		op_put_format(&text, "%s", op_trace_kinds[event->kind].name);
	for (size_t i = 0; i < OP_LEN(parts); i++) {
		const char *value = json_string_value(json_object_get(arguments, parts[i][0]));
		json_t *tid = json_object_get(arguments, parts[i][2]);

		if (!value)
			continue;
		op_put_format(&text, "%s",
			      !text.len ? ""
			      : !strcmp(parts[i][0], "callers") &&
					      json_object_get(arguments, "holder")
				      ? "; waited in "
				      : parts[i][1]);
		if (tid)
			op_put_format(&text, "%lld ", json_integer_value(tid));
		op_put_format(&text, "%s",
			      strcmp(parts[i][0], "error") ? value : ending_of(event, value));
	}
	if (event->flags & OP_TRACE_UNFINISHED)
		op_put_format(&text, " (unfinished)");
	return op_strings_add(&trace->profile->strings, op_buffer_text(&text));
}

static void take_event(void *lanes, struct op_trace *trace, const struct op_trace_thread *thread,
		       const struct op_trace_event *event)
{
	enum op_trace_kind kind = event->kind;

	if (op_trace_only_begins_slice(kind) || kind == OP_TRACE_NAME || kind == OP_TRACE_FOUND)
		return;
	struct op_time_range span = op_trace_extent(trace, thread, event);

	add_slice(lanes, thread,
		  !op_trace_kinds[kind].has_duration		     ? MOMENTS
		  : kind == OP_TRACE_CALL || kind == OP_TRACE_REGION ? CALLS
								     : WAITS,
		  (struct slice){ span.from_wall_ns, span.until_wall_ns,
				  .label = label_of(trace, event),
				  .style = kind == OP_TRACE_LOST
						   ? "lost"
						   : op_trace_groups[op_trace_group_of(event)] });
}

static void take_state(void *lanes, struct op_trace *trace, const struct op_trace_thread *thread,
		       uint64_t from_ns, uint64_t until_ns)
{
	static const char *const styles[OP_STATE_COUNT] = { "unknown", "running", "waiting",
							    "sleeping", "uninterruptible" };

	(void)trace;
	if (thread->state)
		add_slice(lanes, thread, STATES,
			  (struct slice){ from_ns, until_ns,
					  .label = op_trace_state_name(thread->state),
					  .style = styles[thread->state] });
}

/* Converts the lane to JSON, and frees its slices. */
static json_t *lane_of(struct lane *lane, struct op_string_table *texts)
{
	json_t *tracks = json_array();

	for (enum track track = 0; track < TRACKS; track++) {
		json_t *table = op_json_table("step length count label style");
		uint64_t last_ns = 0;

		OP_SORT_BY_KEY(lane->tracks[track]);
		OP_EACH (slice, lane->tracks[track]) {
			op_json_table_add(table, "step", op_json_number(slice->from_ns - last_ns));
			op_json_table_add(table, "length",
					  op_json_number(slice->until_ns - slice->from_ns));
			op_json_table_add(table, "count", op_json_number(slice->count));
			op_json_table_add(table, "label",
					  op_string_table_index(texts, slice->label));
			op_json_table_add(table, "style",
					  op_string_table_index(texts, slice->style));
			last_ns = slice->from_ns;
		}
		json_array_append_new(tracks, table);
		op_free_at(&lane->tracks[track]);
		lane->tracks[track].at = NULL;
	}
	return json_pack("{so si si so}", "name",
			 op_json_text(lane->thread ? lane->thread->name : NULL), "pid",
			 lane->thread ? lane->thread->pid : 0, "tid",
			 lane->thread ? lane->thread->tid : 0, "tracks", tracks);
}

static void lanes_deinit(struct lanes *lanes)
{
	OP_EACH (lane, lanes->all)
		for (enum track track = 0; track < TRACKS; track++)
			free(lane->tracks[track].at);
	free(lanes->all.at);
	free(lanes->index.slots);
}

struct op_error *op_write_trace_html(const struct op_trace_output *output, json_t *summary)
{
	OP_AUTO(op_trace_deinit) struct op_trace trace = { 0 };
	OP_AUTO(lanes_deinit) struct lanes lanes = { .most_slices = MOST_SLICES };
	struct op_string_table texts = { 0 };

	OP_TRY(op_trace_read(&trace, output->session_dir, &output->filter,
			     (struct op_trace_sink){ take_event, take_state, &lanes },
			     &(struct op_notes){ 0 }));
	OP_AUTO_FREE char *machine = op_describe_machine(&trace.profile->machine);
	json_auto_t *data = json_pack("{ss so sO so so so s[]}", "kind", "trace", "machine",
				      op_json_text(machine), "summary", summary, "from",
				      op_json_number(trace.since_ns), "until",
				      op_json_number(OP_MIN(trace.until_ns, trace.end_ns)), "grain",
				      op_json_number(lanes.grain_ns), "lanes");

	OP_EACH (lane, lanes.all)
		op_json_table_add(data, "lanes", lane_of(lane, &texts));
	json_object_set_new(data, "texts", op_string_table_finish(&texts));
	op_page_write(output->out, "opscope trace", data);
	return NULL;
}
