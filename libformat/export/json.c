/* Writes opreport's reports as JSON: the machine, the events, any notes, and then the rows. */
#include "libformat/export/json_stream.h"
#include "libformat/export/rows.h"
#include "libformat/export/writers.h"
#include "libpp/views/data.h"
#include "libpp/views/timeline.h"
#include "libutil/when.h"

static json_t *id_or_null(uint32_t id)
{
	return id == OP_MERGED ? json_null() : json_integer(id);
}

struct writing {
	const struct op_report *report;
	struct op_json_list *rows;
};

static void put_row(void *context, const struct op_flat_row *row)
{
	const struct writing *writing = context;
	json_t *item = json_pack(
		"{so so so so so so so so so sI sI so sf}", "event", op_json_text(row->event->name),
		"host", op_json_text(row->host), "cgroup", op_json_text(row->cgroup), "cpu",
		id_or_null(row->cpu), "tgid", id_or_null(row->tgid), "tid", id_or_null(row->tid),
		"application", op_json_text(row->application), "image", op_json_text(row->image),
		"symbol", op_json_text(row->symbol), "samples", op_json_int(row->samples), "weight",
		op_json_int(row->weight), "unit", op_json_text(op_unit_name(row->event->unit)),
		"percent", row->percent);

	if (row->owner)
		json_object_set_new(item, op_owner_field(writing->report),
				    op_json_text(row->owner));
	if (writing->report->absolute)
		op_json_joined(item, json_pack("{sf ss sf}", "amount", row->amount, "amount_unit",
					       row->amount_unit, "rate", row->rate));
	op_json_put_item(writing->rows, item);
}

static json_t *grain_of(uint32_t grain)
{
	return json_string(op_grain_info(grain)->name);
}

struct op_error *op_write_json(const struct op_report *report)
{
	struct op_json_list stream = { .out = report->out };

	op_json_put_heading(report, &stream);
	op_each_flat_row(
		report, put_row,
		&(struct writing){ report, op_json_begin_list(&stream, "],\n\"rows\": [") });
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
	json_t *item = op_json_joined(
		op_json_stretch(row->interval->span),
		json_pack("{so so sI sI sI so so so}", "event",
			  op_json_text(profile->events.at[row->interval->event].info.name), "load",
			  row->load < 0 ? json_null() : json_real(row->load), "samples",
			  op_json_int(row->samples), "lost", op_json_int(row->interval->lost),
			  "weight", op_json_int(row->weight), "applications",
			  leaders_of(profile, row, OP_TOP_APPLICATIONS), "symbols",
			  leaders_of(profile, row, OP_TOP_SYMBOLS), "mark",
			  op_json_text(row->interval->mark)));

	OP_AUTO_FREE char *groups =
		op_format("%s%ss", op_profile_group_title(profile),
			  profile->query->group.key == OP_KEY_PROCESS ? "e" : "");

	if (report->by_group)
		json_object_set_new(item, groups, leaders_of(profile, row, OP_TOP_GROUPS));
	return item;
}

struct op_error *op_write_timeline_json(const struct op_report *report)
{
	OP_AUTO_FREE struct op_timeline_row *rows =
		op_timeline_rows(report->profile, report->by_group);
	struct op_json_list stream = { .out = report->out };

	op_json_put_heading(report, &stream);
	op_json_begin_list(&stream, "],\n\"intervals\": [");
	for (size_t i = 0; i < report->profile->intervals.len; i++)
		op_json_put_item(&stream, interval_of(report, &rows[i]));
	if (report->profile->history.measured_ns)
		op_json_begin_list(&stream, "],\n\"happenings\": [");
	OP_EACH (happened, report->profile->history.happenings)
		op_json_put_item(&stream, op_json_happening(happened));
	fputs("]}\n", report->out);
	return NULL;
}

static json_t *sources_of(const struct op_data_line *line)
{
	json_t *sources = json_object();

	for (unsigned source = 0; source < OP_LEN(line->by_source); source++)
		if (line->by_source[source] && op_data_source_name(source))
			json_object_set_new(sources, op_data_source_name(source),
					    json_integer(op_json_int(line->by_source[source])));
	return sources;
}

struct op_error *op_write_data_json(const struct op_report *report)
{
	OP_AUTO_FREE struct op_data_lines lines = { 0 };
	struct op_json_list stream = { .out = report->out };

	OP_TRY(op_data_lines(&lines, report->profile, report->by_mapping, report->threshold));
	op_json_put_heading(report, &stream);
	op_json_begin_list(&stream, "],\n\"data\": [");
	OP_EACH (line, lines)
		op_json_put_item(
			&stream,
			json_pack("{so so so so sI sI sf so so}", "event",
				  op_json_text(report->profile->events.at[line->event].info.name),
				  "application", op_json_text(line->application), "mapping",
				  op_json_text(line->mapping), "variable",
				  op_json_text(line->variable), "samples",
				  op_json_int(line->samples), "weight", op_json_int(line->weight),
				  "percent", line->percent, "latency",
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
		json_array_append_new(
			parts, op_json_joined(op_json_stretch(part->span),
					      json_pack("{so}", "grain", grain_of(part->grain))));
	OP_EACH (mark, set->marks)
		json_array_append_new(marks,
				      json_pack("{so ss}", "name", op_json_text(mark->text), "time",
						op_iso_time_text(mark->wall_ns).text));
	return op_json_joined(
		op_json_stretch(set->span),
		json_pack("{so so sf sI sI so so so}", "directory", op_json_text(set->directory),
			  "session", op_json_text(set->name), "seconds",
			  (double)set->recorded_ns / OP_SECOND, "samples",
			  op_json_int(set->samples), "bytes", op_json_int(set->disk_bytes),
			  "events", events, "parts", parts, "marks", marks));
}

struct op_error *op_write_inventory_json(const struct op_report *report)
{
	struct op_json_list stream = { .out = report->out };

	op_json_begin_list(&stream, "{\"schema\": 1, \"sessions\": [");
	OP_EACH (set, *report->inventory)
		op_json_put_item(&stream, describe_set(set));
	fputs("]}\n", report->out);
	return NULL;
}
