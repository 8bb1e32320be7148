/* Writes --symbols as text, with a line for each symbol. --details adds each sampled address. */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"

/*
 * `sums` holds the running totals for --accumulated. Percentages are of `parent`, which is a line
 * of `outer`, or of the whole column if `parent` is NULL.
 */
static void put_numbers(struct op_symbol_layout *layout, const struct op_table *table,
			const struct op_line *line, const struct op_table *outer,
			const struct op_line *parent, struct op_cell *sums)
{
	for (uint32_t i = 0; i < layout->columns->len; i++) {
		struct op_cell cell = op_table_cell(table, line, i);
		uint64_t whole = parent ? op_table_cell(outer, parent, i).weight
					: layout->columns->at[i].weight;

		sums[i].samples += cell.samples;
		sums[i].weight += cell.weight;
		op_line_amount(&layout->line, op_samples_width(layout->report->profile),
			       layout->report, layout->columns->at[i].event, cell);
		if (layout->report->accumulated)
			op_line_amount(&layout->line, 14, layout->report,
				       layout->columns->at[i].event, sums[i]);
		op_line_percent(&layout->line, 9, cell.weight, whole);
		if (layout->report->accumulated)
			op_line_percent(&layout->line, 11, sums[i].weight, whole);
	}
}

static void put_details(struct op_symbol_layout *layout, const struct op_table *addresses,
			const struct op_table *symbols, const struct op_line *symbol)
{
	const struct op_report *report = layout->report;
	OP_AUTO_FREE struct op_cell *sums = op_alloc(layout->columns->len, sizeof *sums);

	OP_EACH_CHILD (line, addresses, symbol) {
		op_put_symbol_start(layout, "  ", line->key.address);
		put_numbers(layout, addresses, line, symbols,
			    report->global_percent ? NULL : symbol, sums);
		if (report->debug_info)
			op_put_location(layout,
					op_profile_location(report->profile, line->key.symbol,
							    line->key.address));
		op_line_end(&layout->line, report->out);
	}
}

struct op_error *op_write_symbols(const struct op_report *report)
{
	struct op_profile *profile = report->profile;
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };
	OP_AUTO(op_symbol_layout_deinit) struct op_symbol_layout layout = { 0 };
	OP_AUTO_TABLE struct op_table symbols = { 0 };
	OP_AUTO_TABLE struct op_table addresses = { 0 };

	op_columns_init(&columns, profile,
			op_columns_readable_axes(profile, profile->query->notes));
	op_table_build(&symbols, profile, &columns, op_report_symbol_keys(report));
	op_table_hide_below(&symbols, report->threshold);
	op_table_sort(&symbols, &report->sort);
	if (report->details) {
		op_table_build(&addresses, profile, &columns, symbols.by | OP_BY_ADDRESS);
		OP_SORT_BY_KEY(addresses.lines);
		op_table_nest(&addresses, &symbols);
	}
	OP_AUTO_FREE struct op_cell *sums = op_alloc(columns.len, sizeof *sums);

	uint64_t whole = profile->events.at[op_columns_single_event(profile, NULL)].weight,
		 shown = 0;

	op_symbol_layout_init(&layout, report, &symbols);
	op_put_symbol_heading(&layout);
	OP_EACH (line, symbols.lines) {
		if (line->hidden || ++shown > report->top)
			continue;
		const char *color =
			report->color ? op_heat_color(op_percent(line->weight, whole)) : NULL;

		op_put_symbol_start(&layout, color ? color : "",
				    profile->symbols.at[line->key.symbol].is.start);
		put_numbers(&layout, &symbols, line, NULL, NULL, sums);
		op_put_symbol_names(&layout, profile, &line->key, line->key.symbol,
				    color ? OP_PLAIN_COLOR : "");
		if (report->details)
			put_details(&layout, &addresses, &symbols, line);
	}
	return NULL;
}
