/* The XML style of a listing. Its schema is doc/opannotate.xsd. */
#include "libformat/export/writers.h"
#include "libformat/export/xml_caveats.h"

static void put_count(const struct op_listing *listing, uint32_t column, struct op_cell cell)
{
	if (!cell.samples)
		return;
	op_xml_open(listing->state, "count");
	op_xml_number(listing->state, "column", column);
	op_xml_number(listing->state, "samples", cell.samples);
	op_xml_number(listing->state, "weight", cell.weight);
	op_xml_close(listing->state);
}

static void put_totals(const struct op_listing *listing, const struct op_table *table,
		       const struct op_line *line)
{
	OP_EACH_CELL (cell, table, line)
		put_count(listing, cell->column, *cell);
}

static void put_contents(const struct op_listing *listing, const struct op_cell *cells,
			 struct op_cursor bytes)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };

	for (uint32_t i = 0; cells && i < listing->columns.len; i++)
		put_count(listing, i, cells[i]);
	op_put_source_text(&text, (const char *)bytes.at,
			   bytes.left - (bytes.left && bytes.at[bytes.left - 1] == '\r'));
	xmlTextWriterWriteElement(listing->state, BAD_CAST "text", BAD_CAST op_buffer_text(&text));
}

static void put_id(xmlTextWriter *xml, const char *attribute, uint32_t id)
{
	if (id != OP_MERGED)
		op_xml_number(xml, attribute, id);
}

static void begin(struct op_listing *listing)
{
	struct op_profile *profile = listing->annotation.profile;
	xmlTextWriter *xml = listing->state = op_xml_begin(listing->out);

	op_xml_open(xml, "annotation");
	op_xml_text(xml, "schemaversion", "1.0");
	op_xml_text(xml, "title", listing->request->command_line);
	op_xml_caveats(xml, profile);
	OP_EACH (column, listing->columns) {
		const struct op_event_info *event = &profile->events.at[column->event].info;

		op_xml_open(xml, "column");
		op_xml_number(xml, "id", (uint64_t)(column - listing->columns.at));
		op_xml_text(xml, "event", event->name);
		if (*event->stand_in)
			op_xml_text(xml, "standin", event->stand_in);
		op_xml_text(xml, "unit", op_unit_name(event->unit));
		put_id(xml, "cpu", column->cpu);
		put_id(xml, "tgid", column->tgid);
		put_id(xml, "tid", column->tid);
		op_xml_number(xml, "samples", column->samples);
		op_xml_number(xml, "weight", column->weight);
		op_xml_close(xml);
	}
}

static void begin_file(struct op_listing *listing, const struct op_line *total)
{
	op_xml_open(listing->state, "file");
	op_xml_text(listing->state, "path", listing->annotation.files.at[total->key.other].path);
	put_totals(listing, &listing->annotation.file_totals, total);
}

static void open_function(const struct op_listing *listing, const char *element,
			  const struct op_line *function)
{
	struct op_profile *profile = listing->annotation.profile;

	op_xml_open(listing->state, element);
	op_xml_text(listing->state, "name", op_profile_symbol_name(profile, function->key.symbol));
	op_xml_text(listing->state, "image",
		    op_profile_image_name(profile, function->key.image, true));
	put_totals(listing, &listing->annotation.functions, function);
}

static void begin_function(struct op_listing *listing, const struct op_line *function,
			   const struct op_code *code)
{
	(void)code;
	open_function(listing, "function", function);
}

static void source_line(struct op_listing *listing, const struct op_source_row *row)
{
	op_xml_open(listing->state, "line");
	op_xml_number(listing->state, "number", row->number);
	if (!row->cells)
		op_xml_text(listing->state, "file", listing->annotation.files.at[row->file].path);
	put_contents(listing, row->cells, row->text);
	for (size_t i = 0; i < row->mark_count; i++) {
		open_function(listing, "begins", row->marks[i].function);
		op_xml_close(listing->state);
	}
	op_xml_close(listing->state);
}

static void instruction(struct op_listing *listing, const struct op_instruction *listed,
			const struct op_cell *cells, struct op_location location)
{
	op_xml_open(listing->state, "instruction");
	xmlTextWriterWriteFormatAttribute(listing->state, BAD_CAST "address", "%" PRIx64,
					  listed->linked_address);
	if (location.file) {
		op_xml_text(listing->state, "file", location.file);
		op_xml_number(listing->state, "line", location.line);
	}
	put_contents(listing, cells, op_cursor_over(listed->text, strlen(listed->text)));
	op_xml_close(listing->state);
}

static void gap(struct op_listing *listing)
{
	op_xml_open(listing->state, "gap");
	op_xml_close(listing->state);
}

static void end_part(struct op_listing *listing)
{
	op_xml_close(listing->state);
}

static void end(struct op_listing *listing)
{
	op_xml_finish(listing->state);
}

const struct op_listing_style op_xml_listing = {
	.begin = begin,
	.begin_file = begin_file,
	.begin_function = begin_function,
	.source_line = source_line,
	.instruction = instruction,
	.gap = gap,
	.end_part = end_part,
	.end = end,
};
