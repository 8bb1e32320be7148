/* JSON: the machine, the events, any notes, and the same rows as CSV. */
#include "libformat/rows.h"
#include "libpp/timeline.h"
#include "libutil/when.h"

#include <jansson.h>

struct stream {
	FILE *out;
	size_t count;
};

static json_t *text_or_null(const char *raw)
{
	OP_AUTO_FREE char *text = raw && *raw ? op_printable(raw) : NULL;

	return text ? json_string(text) : json_null();
}

static json_t *id_or_null(uint32_t id)
{
	return id == OP_MERGED ? json_null() : json_integer(id);
}

static json_int_t integer(uint64_t value)
{
	return (json_int_t)OP_MIN(value, INT64_MAX);
}

/* Items are written one by one, so memory does not grow with the report. */
static void put_item(struct stream *stream, json_t *item)
{
	fputs(stream->count++ ? ",\n" : "\n", stream->out);
	json_dumpf(item, stream->out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
	json_decref(item);
}

static void put_row(void *stream, const struct op_flat_row *row)
{
	put_item(stream,
		 json_pack("{so so so so so so so so so sI sI so sf}", "event",
			   text_or_null(row->event->name), "host", text_or_null(row->host),
			   "cgroup", text_or_null(row->cgroup), "cpu", id_or_null(row->cpu), "tgid",
			   id_or_null(row->tgid), "tid", id_or_null(row->tid), "application",
			   text_or_null(row->application), "image", text_or_null(row->image),
			   "symbol", text_or_null(row->symbol), "samples", integer(row->samples),
			   "weight", integer(row->weight), "unit", text_or_null(row->event->unit),
			   "percent", row->percent));
}

static void put_note(void *stream, const char *note)
{
	put_item(stream, text_or_null(note));
}

static struct stream *begin_list(struct stream *stream, const char *before)
{
	fputs(before, stream->out);
	stream->count = 0;
	return stream;
}

static json_t *stretch_of(struct op_stretch span)
{
	return json_pack("{ss ss}", "start", op_iso_time_text(span.from_wall_ns).text, "end",
			 op_iso_time_text(span.until_wall_ns).text);
}

/* Takes over both. */
static json_t *joined(json_t *object, json_t *more)
{
	json_object_update_new(object, more);
	return object;
}

static json_t *grain_of(uint32_t grain)
{
	static const char *const names[OP_GRAIN_COUNT] = { "recorded", "merged", "leaves",
							   "hours" };

	return json_string(names[OP_MIN(grain, OP_GRAIN_HOURS)]);
}

static json_t *span_of(const struct op_coverage *coverage)
{
	json_t *gaps = json_array();

	OP_EACH (gap, coverage->gaps)
		json_array_append_new(gaps, stretch_of(*gap));
	return joined(stretch_of(coverage->span),
		      json_pack("{sf so so}", "seconds", (double)coverage->recorded_ns / OP_SECOND,
				"grain", grain_of(coverage->grain), "gaps", gaps));
}

/* All that comes before the rows. */
static void put_heading(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	const struct op_machine *machine = &profile->machine;
	struct stream stream = { .out = report->out };

	put_item(begin_list(&stream, "{\"schema\": 1, \"machine\":"),
		 json_pack("{so so so so sI sI}", "host", text_or_null(machine->host),
			   "architecture", text_or_null(machine->arch), "kernel",
			   text_or_null(machine->kernel_release), "cpu",
			   text_or_null(machine->cpu_model), "cpus", integer(machine->cpu_count),
			   "khz", integer(machine->cpu_khz)));
	put_item(begin_list(&stream, ",\n\"span\":"), span_of(&profile->coverage));
	begin_list(&stream, ",\n\"events\": [");
	for (uint32_t i = 0; i < profile->events.len; i++) {
		const struct op_profile_event *event = &profile->events.at[i];

		put_item(&stream,
			 json_pack("{so so so sI sI sI sI sI}", "name",
				   text_or_null(event->info.name), "stand_in",
				   text_or_null(event->info.stand_in), "unit",
				   text_or_null(event->info.unit), "count",
				   integer(op_profile_event_count(profile, i)), "samples",
				   integer(event->samples), "weight", integer(event->weight),
				   "lost", integer(event->counts.lost), "throttled",
				   integer(event->counts.throttled)));
	}
	op_profile_explain(profile,
			   &(struct op_notes){ put_note, begin_list(&stream, "],\n\"notes\": [") });
}

struct op_error *op_write_json(const struct op_report *report)
{
	struct stream stream = { .out = report->out };

	put_heading(report);
	op_each_flat_row(report, put_row, begin_list(&stream, "],\n\"rows\": ["));
	fputs("]}\n", report->out);
	return NULL;
}

static json_t *leaders_of(struct op_profile *profile, const struct op_timeline_row *row,
			  bool of_symbols)
{
	const struct op_leader *leaders = of_symbols ? row->symbols : row->applications;
	json_t *list = json_array();

	for (size_t i = 0; i < OP_MOST_LEADERS && leaders[i].weight; i++)
		json_array_append_new(
			list,
			json_pack("{so sf}", "name",
				  text_or_null(of_symbols
						       ? op_profile_symbol_name(profile,
										leaders[i].number)
						       : op_profile_image_name(
								 profile, leaders[i].number, true)),
				  "percent", op_percent(leaders[i].weight, row->weight)));
	return list;
}

struct op_error *op_write_timeline_json(const struct op_report *report)
{
	OP_AUTO_FREE struct op_timeline_row *rows = op_timeline_rows(report->profile);
	struct op_profile *profile = report->profile;
	struct stream stream = { .out = report->out };

	put_heading(report);
	begin_list(&stream, "],\n\"intervals\": [");
	for (const struct op_timeline_row *row = rows; row < rows + profile->intervals.len; row++)
		put_item(
			&stream,
			joined(stretch_of(row->interval->span),
			       json_pack(
				       "{so so sI sI sI so so so}", "event",
				       text_or_null(
					       profile->events.at[row->interval->event].info.name),
				       "load", row->load < 0 ? json_null() : json_real(row->load),
				       "samples", integer(row->samples), "lost",
				       integer(row->interval->lost), "weight", integer(row->weight),
				       "applications", leaders_of(profile, row, false), "symbols",
				       leaders_of(profile, row, true), "mark",
				       text_or_null(row->interval->mark))));
	fputs("]}\n", report->out);
	return NULL;
}

static json_t *describe_set(const struct op_stored_set *set)
{
	json_t *events = json_array(), *parts = json_array(), *marks = json_array();

	OP_EACH (event, set->events)
		json_array_append_new(events, text_or_null(*event));
	OP_EACH (part, set->parts)
		json_array_append_new(parts,
				      joined(stretch_of(part->span),
					     json_pack("{so}", "grain", grain_of(part->grain))));
	OP_EACH (mark, set->marks)
		json_array_append_new(marks,
				      json_pack("{so ss}", "name", text_or_null(mark->text), "time",
						op_iso_time_text(mark->wall_ns).text));
	return joined(stretch_of(set->span),
		      json_pack("{so so sf sI sI so so so}", "directory",
				text_or_null(set->directory), "session", text_or_null(set->name),
				"seconds", (double)set->recorded_ns / OP_SECOND, "samples",
				integer(set->samples), "bytes", integer(set->disk_bytes), "events",
				events, "parts", parts, "marks", marks));
}

struct op_error *op_write_inventory_json(const struct op_report *report)
{
	struct stream stream = { .out = report->out };

	begin_list(&stream, "{\"schema\": 1, \"sessions\": [");
	OP_EACH (set, *report->inventory)
		put_item(&stream, describe_set(set));
	fputs("]}\n", report->out);
	return NULL;
}
