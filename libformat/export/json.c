/* Writes opreport's reports as JSON: the machine, the events, any notes, and then the rows. */
#include "libformat/export/rows.h"
#include "libformat/export/writers.h"
#include "libformat/values.h"
#include "libpp/views/caveats.h"
#include "libpp/views/data.h"
#include "libpp/views/timeline.h"
#include "libutil/when.h"

/* A JSON array that is being written. `count` is the number of its items so far. */
struct stream {
	FILE *out;
	size_t count;
};

static json_t *id_or_null(uint32_t id)
{
	return id == OP_MERGED ? json_null() : json_integer(id);
}

static json_int_t integer(uint64_t value)
{
	return (json_int_t)OP_MIN(value, INT64_MAX);
}

/* Writes the item and releases it at once, so that the whole document is never in memory. */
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
			   op_json_text(row->event->name), "host", op_json_text(row->host),
			   "cgroup", op_json_text(row->cgroup), "cpu", id_or_null(row->cpu), "tgid",
			   id_or_null(row->tgid), "tid", id_or_null(row->tid), "application",
			   op_json_text(row->application), "image", op_json_text(row->image),
			   "symbol", op_json_text(row->symbol), "samples", integer(row->samples),
			   "weight", integer(row->weight), "unit",
			   op_json_text(op_unit_name(row->event->unit)), "percent", row->percent));
}

static void put_note(void *stream, const char *note)
{
	put_item(stream, op_json_text(note));
}

static struct stream *begin_list(struct stream *stream, const char *before)
{
	fputs(before, stream->out);
	stream->count = 0;
	return stream;
}

static json_t *stretch_of(struct op_time_range span)
{
	return json_pack("{ss ss}", "start", op_iso_time_text(span.from_wall_ns).text, "end",
			 op_iso_time_text(span.until_wall_ns).text);
}

/* Moves the members of `more` into `object`, releases `more`, and returns `object`. */
static json_t *joined(json_t *object, json_t *more)
{
	json_object_update_new(object, more);
	return object;
}

static json_t *grain_of(uint32_t grain)
{
	return json_string(op_grain_info(grain)->name);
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

/* Writes everything before the rows, and leaves the array of notes open. */
static void put_heading(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	const struct op_machine *machine = &profile->machine;
	struct stream stream = { .out = report->out };

	put_item(begin_list(&stream, "{\"schema\": 1, \"machine\":"),
		 json_pack("{so so so so sI sI}", "host", op_json_text(machine->host),
			   "architecture", op_json_text(machine->arch), "kernel",
			   op_json_text(machine->kernel_release), "cpu",
			   op_json_text(machine->cpu_model), "cpus", integer(machine->cpu_count),
			   "khz", integer(machine->cpu_khz)));
	put_item(begin_list(&stream, ",\n\"span\":"), span_of(&profile->coverage));
	begin_list(&stream, ",\n\"events\": [");
	for (uint32_t i = 0; i < profile->events.len; i++) {
		const struct op_profile_event *event = &profile->events.at[i];

		put_item(&stream,
			 json_pack("{so so so sI sI sI sI sI si}", "name",
				   op_json_text(event->info.name), "stand_in",
				   op_json_text(event->info.stand_in), "unit",
				   op_json_text(op_unit_name(event->info.unit)), "count",
				   integer(op_profile_event_count(profile, i)), "samples",
				   integer(event->samples), "weight", integer(event->weight),
				   "lost", integer(event->counts.lost), "throttled",
				   integer(event->counts.throttled), "precise",
				   event->info.precise));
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
			  enum op_ranking ranking)
{
	const struct op_leader *leaders = row->leaders[ranking];
	json_t *list = json_array();

	for (size_t i = 0; i < OP_MOST_LEADERS && leaders[i].weight; i++)
		json_array_append_new(
			list, json_pack("{so sf}", "name",
					op_json_text(op_timeline_leader_name(profile, row, ranking,
									     i, true)),
					"percent", op_percent(leaders[i].weight, row->weight)));
	return list;
}

static json_t *interval_of(const struct op_report *report, const struct op_timeline_row *row)
{
	struct op_profile *profile = report->profile;
	json_t *item =
		joined(stretch_of(row->interval->span),
		       json_pack("{so so sI sI sI so so so}", "event",
				 op_json_text(profile->events.at[row->interval->event].info.name),
				 "load", row->load < 0 ? json_null() : json_real(row->load),
				 "samples", integer(row->samples), "lost",
				 integer(row->interval->lost), "weight", integer(row->weight),
				 "applications", leaders_of(profile, row, OP_TOP_APPLICATIONS),
				 "symbols", leaders_of(profile, row, OP_TOP_SYMBOLS), "mark",
				 op_json_text(row->interval->mark)));

	if (report->by_cgroup)
		json_object_set_new(item,
				    profile->query->group.groups_by_host ? "hosts" : "cgroups",
				    leaders_of(profile, row, OP_TOP_GROUPS));
	return item;
}

struct op_error *op_write_timeline_json(const struct op_report *report)
{
	OP_AUTO_FREE struct op_timeline_row *rows =
		op_timeline_rows(report->profile, report->by_cgroup);
	struct stream stream = { .out = report->out };

	put_heading(report);
	begin_list(&stream, "],\n\"intervals\": [");
	for (size_t i = 0; i < report->profile->intervals.len; i++)
		put_item(&stream, interval_of(report, &rows[i]));
	fputs("]}\n", report->out);
	return NULL;
}

static json_t *sources_of(const struct op_data_line *line)
{
	json_t *sources = json_object();

	for (unsigned source = 0; source < OP_LEN(line->by_source); source++)
		if (line->by_source[source] && op_data_source_name(source))
			json_object_set_new(sources, op_data_source_name(source),
					    json_integer(integer(line->by_source[source])));
	return sources;
}

struct op_error *op_write_data_json(const struct op_report *report)
{
	OP_AUTO_FREE struct op_data_lines lines = { 0 };
	struct stream stream = { .out = report->out };

	OP_TRY(op_data_lines(&lines, report->profile, report->by_mapping, report->threshold));
	put_heading(report);
	begin_list(&stream, "],\n\"data\": [");
	OP_EACH (line, lines)
		put_item(&stream,
			 json_pack("{so so so so sI sI sf so so}", "event",
				   op_json_text(report->profile->events.at[line->event].info.name),
				   "application", op_json_text(line->application), "mapping",
				   op_json_text(line->mapping), "variable",
				   op_json_text(line->variable), "samples", integer(line->samples),
				   "weight", integer(line->weight), "percent", line->percent,
				   "latency",
				   line->timed_samples ? json_real(op_data_mean_latency(line))
						       : json_null(),
				   "sources", sources_of(line)));
	fputs("]}\n", report->out);
	return NULL;
}

static json_t *describe_set(const struct op_stored_set *set)
{
	json_t *events = json_array(), *parts = json_array(), *marks = json_array();

	OP_EACH (event, set->events)
		json_array_append_new(events, op_json_text(*event));
	OP_EACH (part, set->parts)
		json_array_append_new(parts,
				      joined(stretch_of(part->span),
					     json_pack("{so}", "grain", grain_of(part->grain))));
	OP_EACH (mark, set->marks)
		json_array_append_new(marks,
				      json_pack("{so ss}", "name", op_json_text(mark->text), "time",
						op_iso_time_text(mark->wall_ns).text));
	return joined(stretch_of(set->span),
		      json_pack("{so so sf sI sI so so so}", "directory",
				op_json_text(set->directory), "session", op_json_text(set->name),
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
