#include "libformat/export/json_stream.h"

#include "libpp/views/caveats.h"
#include "libutil/when.h"

void op_json_put_item(struct op_json_list *stream, json_t *item)
{
	fputs(stream->count++ ? ",\n" : "\n", stream->out);
	json_dumpf(item, stream->out, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
	json_decref(item);
}

void op_json_put_note(void *stream, const char *note)
{
	op_json_put_item(stream, op_json_text(note));
}

struct op_json_list *op_json_begin_list(struct op_json_list *stream, const char *before)
{
	fputs(before, stream->out);
	stream->count = 0;
	return stream;
}

json_t *op_json_stretch(struct op_time_range span)
{
	return json_pack("{ss ss}", "start", op_iso_time_text(span.from_wall_ns).text, "end",
			 op_iso_time_text(span.until_wall_ns).text);
}

json_t *op_json_joined(json_t *object, json_t *more)
{
	json_object_update_new(object, more);
	return object;
}

json_t *op_json_span(const struct op_coverage *coverage)
{
	json_t *gaps = json_array();

	OP_EACH (gap, coverage->gaps)
		json_array_append_new(gaps, op_json_stretch(*gap));
	return op_json_joined(op_json_stretch(coverage->span),
			      json_pack("{sf so so}", "seconds",
					(double)coverage->recorded_ns / OP_SECOND, "grain",
					json_string(op_grain_info(coverage->grain)->name), "gaps",
					gaps));
}

void op_json_put_opening(FILE *out, const struct op_profile *profile)
{
	const struct op_machine *machine = &profile->machine;
	struct op_json_list stream = { .out = out };

	op_json_put_item(op_json_begin_list(&stream, "{\"schema\": 1, \"machine\":"),
			 json_pack("{so so so so sI sI}", "host", op_json_text(machine->host),
				   "architecture", op_json_text(machine->arch), "kernel",
				   op_json_text(machine->kernel_release), "cpu",
				   op_json_text(machine->cpu_model), "cpus",
				   op_json_int(machine->cpu_count), "khz",
				   op_json_int(machine->cpu_khz)));
	op_json_put_item(op_json_begin_list(&stream, ",\n\"span\":"),
			 op_json_span(&profile->coverage));
}

void op_json_put_heading(const struct op_report *report, struct op_json_list *notes)
{
	struct op_profile *profile = report->profile;
	struct op_json_list stream = { .out = report->out };

	op_json_put_opening(report->out, profile);
	op_json_begin_list(&stream, ",\n\"events\": [");
	for (uint32_t i = 0; i < profile->events.len; i++) {
		const struct op_profile_event *event = &profile->events.at[i];

		op_json_put_item(&stream,
				 json_pack("{so so so sI sI sI sI sI si}", "name",
					   op_json_text(event->info.name), "stand_in",
					   op_json_text(event->info.stand_in), "unit",
					   op_json_text(op_unit_name(event->info.unit)), "count",
					   op_json_int(op_profile_event_count(profile, i)),
					   "samples", op_json_int(event->samples), "weight",
					   op_json_int(event->weight), "lost",
					   op_json_int(event->counts.lost), "throttled",
					   op_json_int(event->counts.throttled), "precise",
					   event->info.precise));
	}
	op_profile_explain(profile,
			   &(struct op_notes){ op_json_put_note,
					       op_json_begin_list(notes, "],\n\"notes\": [") });
}

json_t *op_json_happening(const struct op_happened *happened)
{
	return json_pack("{ss ss so sI}", "time", op_iso_time_text(happened->wall_ns).text, "type",
			 op_happening_name(happened->type), "text", op_json_text(happened->text),
			 "count", op_json_int(happened->count));
}
