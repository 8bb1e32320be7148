/* Counts for programs to read. CSV, JSON and XML have the same fields. */
#include "libformat/counts.h"

#include "libformat/cells.h"
#include "libformat/xml_writer.h"
#include "libutil/when.h"

static const struct field {
	const char *name;
	bool is_number;
} fields[] = { { "time", false },	    { "seconds", true }, { "kind", false },
	       { "scope", false },	    { "id", false },	 { "name", false },
	       { "mode", false },	    { "value", true },	 { "unit", false },
	       { "percent_counted", true }, { "source", false }, { "problem", false } };

const char *const op_record_kinds[] = { "event", "metric", "utilization", "resource", "mark" };

/* In the order of `fields`, with NULL or "" for one that does not apply. */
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

static void put_csv(FILE *out, char *const *cells)
{
	for (size_t i = 0; i < OP_LEN(fields); i++) {
		if (fields[i].is_number)
			fputs(cells[i] ? cells[i] : "", out);
		else
			op_put_csv_text(out, cells[i]);
		fputs(i + 1 < OP_LEN(fields) ? "," : "\r\n", out);
	}
}

static void put_json_text(FILE *out, const char *raw)
{
	json_t *text = op_json_text(raw);

	json_dumpf(text, out, JSON_ENCODE_ANY);
	json_decref(text);
}

/* Numbers are written as they are, because a count may not fit Jansson's signed integer. */
static void put_json(FILE *out, char *const *cells)
{
	for (size_t i = 0; i < OP_LEN(fields); i++) {
		fprintf(out, "%s\"%s\": ", i ? ", " : "{", fields[i].name);
		if (fields[i].is_number && cells[i])
			fputs(cells[i], out);
		else
			put_json_text(out, cells[i]);
	}
	fputc('}', out);
}

static void put_xml(xmlTextWriter *xml, char *const *cells)
{
	op_xml_open(xml, "row");
	for (size_t i = 0; i < OP_LEN(fields); i++)
		if (cells[i] && *cells[i])
			op_xml_text(xml, fields[i].name, cells[i]);
	op_xml_close(xml);
	xmlTextWriterFlush(xml);
}

void op_counts_begin(struct op_count_output *output)
{
	for (size_t i = 0; output->format == OP_COUNTS_CSV && i < OP_LEN(fields); i++)
		fprintf(output->out, "%s%s", fields[i].name, i + 1 < OP_LEN(fields) ? "," : "\r\n");
	if (output->format == OP_COUNTS_HTML)
		op_counts_begin_page(output);
	if (output->format == OP_COUNTS_JSON) {
		fputs("{\"schema\": 1, \"target\": ", output->out);
		put_json_text(output->out, output->target);
		fputs(", \"rows\": [", output->out);
	}
	if (output->format == OP_COUNTS_XML) {
		op_xml_open(output->xml = op_xml_begin(output->out), "counts");
		op_xml_text(output->xml, "schemaversion", "1.0");
		op_xml_text(output->xml, "target", output->target);
	}
}

static void put_record(struct op_count_output *output, const struct op_count_block *block,
		       const struct op_counted *record)
{
	OP_AUTO_LIST struct op_list cells = { 0 };

	describe(block, record, &cells);
	if (output->format == OP_COUNTS_CSV) {
		put_csv(output->out, cells.at);
	} else if (output->format == OP_COUNTS_XML) {
		put_xml(output->xml, cells.at);
	} else {
		fputs(output->written++ ? ",\n" : "\n", output->out);
		put_json(output->out, cells.at);
	}
}

void op_counts_put(struct op_count_output *output, const struct op_count_block *block)
{
	if (output->format == OP_COUNTS_TEXT)
		op_counts_put_text(output, block);
	else if (output->format == OP_COUNTS_HTML)
		op_counts_put_page(output, block);
	else if (output->format == OP_COUNTS_BRIEF)
		op_counts_put_brief(output, block);
	else
		OP_EACH (record, block->records)
			put_record(output, block, record);
	fflush(output->out);
}

void op_counts_end(struct op_count_output *output)
{
	if (output->format == OP_COUNTS_JSON)
		fputs("]}\n", output->out);
	if (output->format == OP_COUNTS_XML)
		op_xml_finish(output->xml);
	if (output->format == OP_COUNTS_HTML)
		op_counts_end_page(output);
}
