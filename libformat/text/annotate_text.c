/*
 * The text style of a listing, in OProfile's layout. Each line has its counts, a colon and its
 * code. Headings and totals are C comments.
 */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"

#define COLUMN_WIDTH 14
#define SIGNATURE "/* \n * Command line: "

static void put_in_comment(FILE *out, const char *text)
{
	OP_AUTO_FREE char *printable = op_printable(text);

	/* A backslash keeps the text from closing the C comment around it. */
	for (const char *at = printable; *at; at++) {
		if (*at == '/' && at != printable && at[-1] == '*')
			fputc('\\', out);
		fputc(*at, out);
	}
}

static void put_cell(const struct op_listing *listing, uint32_t column, struct op_cell cell)
{
	char percent[16];

	fprintf(listing->out, "%6" PRIu64 " %s", cell.samples,
		op_percent_text(percent,
				op_percent(cell.weight, listing->columns.at[column].weight)));
}

static void put_totals(const struct op_listing *listing, const struct op_table *table,
		       const struct op_line *line)
{
	for (uint32_t i = 0; i < listing->columns.len; i++)
		put_cell(listing, i, op_table_cell(table, line, i));
}

/* Writes the counts and the colon before a line. Returns whether it switched a colour on. */
static bool put_margin(const struct op_listing *listing, const struct op_cell *cells)
{
	double most = 0;
	bool has_samples = false;

	for (size_t i = 0; cells && i < listing->columns.len; i++) {
		most = OP_MAX(most,
			      op_percent(cells[i].weight, listing->annotation.profile->events
								  .at[listing->columns.at[i].event]
								  .weight));
		has_samples |= cells[i].samples != 0;
	}
	bool colored = listing->request->color && op_heat_color(most);

	if (colored)
		fputs(op_heat_color(most), listing->out);
	for (uint32_t i = 0; i < listing->columns.len; i++) {
		if (has_samples)
			put_cell(listing, i, cells[i]);
		else
			fprintf(listing->out, "%*s", COLUMN_WIDTH, "");
	}
	/* OProfile widens the margin by two for each column after the first. */
	fprintf(listing->out, "%*s:", 2 * (int)listing->columns.len - 1, "");
	return colored;
}

static void put_function_total(const struct op_listing *listing, const struct op_line *function)
{
	fputs(" /* ", listing->out);
	put_in_comment(listing->out,
		       op_profile_symbol_name(listing->annotation.profile, function->key.symbol));
	fputs(" total: ", listing->out);
	put_totals(listing, &listing->annotation.functions, function);
	fputs(" */", listing->out);
}

static void begin(struct op_listing *listing)
{
	const struct op_annotate *request = listing->request;
	const struct op_annotation_options *options = &request->options;

	fputs(SIGNATURE, listing->out);
	put_in_comment(listing->out, request->command_line);
	fprintf(listing->out,
		"\n * \n * Interpretation of command line:\n * Output annotated %s with samples\n",
		request->assembly ? "assembly listing" : "source file");
	if (!request->assembly)
		fprintf(listing->out, " * Output %s files\n",
			options->include_files.len || options->exclude_files.len ? "selected"
										 : "all");
	fputs(" * \n", listing->out);
	op_put_header(listing->out, " * ", request->profile, &listing->columns);
	fputs(" */\n", listing->out);
}

static void begin_file(struct op_listing *listing, const struct op_line *total)
{
	fputs("/* \n * Total samples for file : \"", listing->out);
	put_in_comment(listing->out, listing->annotation.files.at[total->key.other].path);
	fputs("\"\n * \n * ", listing->out);
	put_totals(listing, &listing->annotation.file_totals, total);
	fputs("\n */\n\n\n", listing->out);
}

static void put_plain(const struct op_listing *listing, char *owned)
{
	put_margin(listing, NULL);
	put_in_comment(listing->out, owned ? owned : "");
	fputc('\n', listing->out);
	free(owned);
}

static void begin_function(struct op_listing *listing, const struct op_line *function,
			   const struct op_code *code)
{
	struct op_profile *profile = listing->annotation.profile;

	put_plain(listing, NULL);
	put_plain(listing, op_format("%s:     file format %s",
				     op_profile_image_name(profile, function->key.image, true),
				     op_code_format(code)));
	put_plain(listing, NULL);
	put_plain(listing, NULL);
	put_plain(listing, op_format("Disassembly of section %s:", code->section));
	put_plain(listing, NULL);
	fprintf(listing->out, "%016" PRIx64 " <",
		profile->symbols.at[function->key.symbol].is.start + code->bias);
	put_in_comment(listing->out, op_profile_symbol_name(profile, function->key.symbol));
	fputs(">:", listing->out);
	put_function_total(listing, function);
	fputc('\n', listing->out);
}

static void source_line(struct op_listing *listing, const struct op_source_row *row)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	bool has_return = row->text.left && row->text.at[row->text.left - 1] == '\r';
	bool colored = put_margin(listing, row->cells);

	op_put_source_line(&text, (const char *)row->text.at, row->text.left - has_return);
	fputs(op_buffer_text(&text), listing->out);
	if (colored)
		fputs(OP_PLAIN_COLOR, listing->out);
	for (size_t i = 0; i < row->mark_count; i++)
		put_function_total(listing, row->marks[i].function);
	fputs(has_return ? "\r\n" : "\n", listing->out);
}

static void instruction(struct op_listing *listing, const struct op_instruction *listed,
			const struct op_cell *cells, struct op_location location)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	bool colored = put_margin(listing, cells);

	(void)location;
	op_put_source_line(&text, listed->text, strlen(listed->text));
	fprintf(listing->out, "%8" PRIx64 ":\t%s%s\n", listed->linked_address,
		op_buffer_text(&text), colored ? OP_PLAIN_COLOR : "");
}

static void gap(struct op_listing *listing)
{
	put_plain(listing, op_strdup("..."));
}

static void nothing(struct op_listing *listing)
{
	(void)listing;
}

const struct op_listing_style op_text_listing = {
	.signature = SIGNATURE,
	.begin = begin,
	.begin_file = begin_file,
	.begin_function = begin_function,
	.source_line = source_line,
	.instruction = instruction,
	.gap = gap,
	.end_part = nothing,
	.end = nothing,
};
