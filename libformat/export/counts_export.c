#include "libformat/export/counts_export.h"

#include "libformat/values.h"
#include "libformat/xml_writer.h"
#include "libutil/when.h"

static const struct field {
	const char *name;
	bool is_number;
} fields[] = { { "time", false },	    { "seconds", true }, { "kind", false },
	       { "scope", false },	    { "id", false },	 { "name", false },
	       { "mode", false },	    { "value", true },	 { "unit", false },
	       { "percent_counted", true }, { "source", false }, { "problem", false } };

/* Lists the record's values in the order of `fields`. A field that does not apply is NULL or "". */
static void describe(const struct op_count_block *block, const struct op_counted *record,
		     struct op_list *cells)
{
	static const char *const modes[] = { NULL, "user", "kernel", NULL };
	bool has_value = !record->value.problem && record->kind != OP_COUNTED_MARK;
	long double number = record->value.number;

	op_list_add(cells, op_iso_time_text(block->end_wall_ns).text);
	OP_PUSH(*cells, op_format("%.6f", (double)block->counted_ns / OP_SECOND));
	op_list_add(cells, op_record_kinds[record->kind]);
	op_list_add(cells, record->scope);
	op_list_add(cells, record->id);
	OP_PUSH(*cells, op_readout_label(record->name, record->unit_mask, OP_MODE_BOTH));
	op_list_add(cells, modes[record->mode]);
	OP_PUSH(*cells, !has_value	      ? NULL
			: op_is_whole(number) ? op_format("%" PRIu64, (uint64_t)number)
					      : op_format("%.9g", (double)number));
	op_list_add(cells, record->is_flag ? NULL : record->unit);
	OP_PUSH(*cells, has_value && record->kind <= OP_COUNTED_METRIC
				? op_format("%.2f", 100 * record->value.share)
				: NULL);
	op_list_add(cells, record->source);
	op_list_add(cells, record->value.problem);
}

static void put_rows(struct op_count_output *output, const struct op_count_block *block,
		     void (*put_row)(struct op_count_output *output, char *const *cells))
{
	OP_EACH (record, block->records) {
		OP_AUTO_LIST struct op_list cells = { 0 };

		describe(block, record, &cells);
		put_row(output, cells.at);
	}
}

static void begin_csv(struct op_count_output *output)
{
	for (size_t i = 0; i < OP_LEN(fields); i++)
		fprintf(output->out, "%s%s", fields[i].name, i + 1 < OP_LEN(fields) ? "," : "\r\n");
}

static void put_csv_row(struct op_count_output *output, char *const *cells)
{
	for (size_t i = 0; i < OP_LEN(fields); i++) {
		if (fields[i].is_number)
			fputs(cells[i] ? cells[i] : "", output->out);
		else
			op_put_csv_text(output->out, cells[i]);
		fputs(i + 1 < OP_LEN(fields) ? "," : "\r\n", output->out);
	}
}

static void put_csv(struct op_count_output *output, const struct op_count_block *block)
{
	put_rows(output, block, put_csv_row);
}

const struct op_count_style op_csv_counts = { .is_structured = true, begin_csv, put_csv, NULL };

static void put_json_text(FILE *out, const char *raw)
{
	json_t *text = op_json_text(raw);

	json_dumpf(text, out, JSON_ENCODE_ANY);
	json_decref(text);
}

static void begin_json(struct op_count_output *output)
{
	fputs("{\"schema\": 1, \"target\": ", output->out);
	put_json_text(output->out, output->target);
	fputs(", \"rows\": [", output->out);
}

/* Numbers bypass Jansson, because a count may not fit its signed integer. */
static void put_json_row(struct op_count_output *output, char *const *cells)
{
	FILE *out = output->out;

	fputs(output->written++ ? ",\n" : "\n", out);
	for (size_t i = 0; i < OP_LEN(fields); i++) {
		fprintf(out, "%s\"%s\": ", i ? ", " : "{", fields[i].name);
		if (fields[i].is_number && cells[i])
			fputs(cells[i], out);
		else
			put_json_text(out, cells[i]);
	}
	fputc('}', out);
}

static void put_json(struct op_count_output *output, const struct op_count_block *block)
{
	put_rows(output, block, put_json_row);
}

static void end_json(struct op_count_output *output)
{
	fputs("]}\n", output->out);
}

const struct op_count_style op_json_counts = {
	.is_structured = true, begin_json, put_json, end_json
};

static void begin_xml(struct op_count_output *output)
{
	xmlTextWriter *xml = output->state = op_xml_begin(output->out);

	op_xml_open(xml, "counts");
	op_xml_text(xml, "schemaversion", "1.0");
	op_xml_text(xml, "target", output->target);
}

static void put_xml_row(struct op_count_output *output, char *const *cells)
{
	xmlTextWriter *xml = output->state;

	op_xml_open(xml, "row");
	for (size_t i = 0; i < OP_LEN(fields); i++)
		if (cells[i] && *cells[i])
			op_xml_text(xml, fields[i].name, cells[i]);
	op_xml_close(xml);
	xmlTextWriterFlush(xml);
}

static void put_xml(struct op_count_output *output, const struct op_count_block *block)
{
	put_rows(output, block, put_xml_row);
}

static void end_xml(struct op_count_output *output)
{
	op_xml_finish(output->state);
}

const struct op_count_style op_xml_counts = { .is_structured = true, begin_xml, put_xml, end_xml };
