/* JSON: the machine, the events, any notes, and the same rows as CSV. */
#include "libformat/rows.h"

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

struct op_error *op_write_json(const struct op_report *report)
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
	op_each_flat_row(report, put_row, begin_list(&stream, "],\n\"rows\": ["));
	fputs("]}\n", report->out);
	return NULL;
}
