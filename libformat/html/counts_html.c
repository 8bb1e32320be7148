#include "libformat/html/counts_html.h"

#include "libformat/html/page.h"
#include "libutil/when.h"

#define MOST_VALUES 2000000

/* Returns the record's series, and adds it to `all` if it is new. `all` keeps the reference. */
static json_t *series_for(json_t *all, const struct op_counted *record)
{
	OP_AUTO_FREE char *name = op_readout_label(record->name, record->unit_mask,
						   record->mode ? record->mode : OP_MODE_BOTH);
	OP_AUTO_FREE char *raw = op_format("%d %s %s %s", record->kind,
					   record->scope ? record->scope : "", record->id, name);
	OP_AUTO_FREE char *key = op_printable(raw);

	if (!json_object_get(all, key))
		json_object_set_new(
			all, key,
			json_pack(
				"{ss so so so so so s[] sf sn}", "kind",
				op_record_kinds[record->kind], "scope", op_json_text(record->scope),
				"id", op_json_text(record->id), "name", op_json_text(name), "unit",
				op_json_text(record->is_flag ? NULL : record->unit), "source",
				op_json_text(record->source), "values", "counted", 1.0, "problem"));
	return json_object_get(all, key);
}

static void add_value(json_t *series, const struct op_counted *record, size_t interval)
{
	json_t *values = json_object_get(series, "values"),
	       *counted = json_object_get(series, "counted");

	if (json_array_size(values) > interval) /* The user named the same event twice. */
		return;
	while (json_array_size(values) < interval)
		json_array_append_new(values, json_null());
	json_array_append_new(values, record->value.problem
					      ? json_null()
					      : json_real((double)record->value.number));
	if (record->value.problem)
		json_object_set_new(series, "problem", op_json_text(record->value.problem));
	else if (record->kind <= OP_COUNTED_METRIC)
		json_real_set(counted, OP_MIN(json_real_value(counted), record->value.share));
}

static void begin_page(struct op_count_output *output)
{
	struct op_machine machine;

	op_machine_describe(&machine);
	OP_AUTO_FREE char *described = op_describe_machine(&machine);

	output->state =
		json_pack("{ss so so so s[] s[] s{} s[]}", "kind", "counters", "host",
			  op_json_text(machine.host), "machine", op_json_text(described), "target",
			  op_json_text(output->target), "intervals", "marks", "series", "notes");
}

static void put_page(struct op_count_output *output, const struct op_count_block *block)
{
	json_t *page = output->state, *intervals = json_object_get(page, "intervals");
	bool is_interval = false;

	OP_EACH (record, block->records) {
		if (record->kind == OP_COUNTED_MARK) {
			op_json_table_add(page, "marks",
					  json_pack("{so so}", "name", op_json_text(record->name),
						    "time",
						    op_json_number(block->end_wall_ns / OP_MS)));
		} else if (record->kind == OP_COUNTED_RESOURCE) {
			add_value(series_for(json_object_get(page, "series"), record), record, 0);
		} else if (output->written < MOST_VALUES) {
			add_value(series_for(json_object_get(page, "series"), record), record,
				  json_array_size(intervals));
			is_interval = true;
		}
	}
	if (!is_interval)
		return;
	json_array_append_new(
		intervals,
		json_pack("{so sf so}", "until", op_json_number(block->end_wall_ns / OP_MS),
			  "seconds", (double)block->counted_ns / OP_SECOND, "zone",
			  json_integer(op_zone_offset_ns(block->end_wall_ns) / (int64_t)OP_MS)));
	output->written += block->records.len;
	if (output->written >= MOST_VALUES)
		op_json_table_add(
			page, "notes",
			json_string("warning: a page holds " OP_TEXT_OF(
				MOST_VALUES) " values, and later intervals were left out; "
					     "give a longer --time-interval"));
}

static void end_page(struct op_count_output *output)
{
	op_page_write(output->out, "opscope counters", output->state);
	json_decref(output->state);
}

const struct op_count_style op_html_counts = {
	.is_structured = true, begin_page, put_page, end_page
};
