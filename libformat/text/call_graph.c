/* Writes --callgraph as text: a block for each symbol, with its callers above and callees below. */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"
#include "libpp/views/calls.h"

#define RULE "-------------------------------------------------------------------------------\n"

struct graph_layout {
	struct op_symbol_layout symbols;
	uint64_t *totals; /* For each column, the weight that is 100% in the current list. */
};

static void add_to_totals(struct graph_layout *layout, const struct op_table *table,
			  const struct op_line *line)
{
	OP_EACH_CELL (cell, table, line)
		layout->totals[cell->column] += cell->weight;
}

static void start_list(struct graph_layout *layout, bool is_of_everything)
{
	for (size_t i = 0; i < layout->symbols.columns->len; i++)
		layout->totals[i] = is_of_everything ? layout->symbols.columns->at[i].weight : 0;
}

static void put_line(struct graph_layout *layout, const char *indent, const struct op_table *table,
		     const struct op_line *line, uint32_t symbol, const char *suffix)
{
	struct op_symbol_layout *symbols = &layout->symbols;

	op_put_symbol_start(symbols, indent, table->profile->symbols.at[symbol].is.start);
	for (uint32_t i = 0; i < symbols->columns->len; i++) {
		struct op_cell cell = op_table_cell(table, line, i);

		op_line_number(&symbols->line, op_samples_width(symbols->report->profile),
			       cell.samples);
		op_line_percent(&symbols->line, 9, cell.weight,
				symbols->report->global_percent ? symbols->columns->at[i].weight
								: layout->totals[i]);
	}
	op_put_symbol_names(symbols, table->profile, &line->key, symbol, suffix);
}

static void put_block(struct graph_layout *layout, const struct op_call_graph *graph,
		      const struct op_line *function)
{
	const struct op_line *with_callers =
		&graph->caller_runs[function - graph->functions.lines.at];
	bool has_put_self = false;

	start_list(layout, false);
	OP_EACH_CHILD (caller, &graph->callers, with_callers)
		add_to_totals(layout, &graph->callers, caller);
	OP_EACH_CHILD (caller, &graph->callers, with_callers)
		put_line(layout, "  ", &graph->callers, caller, caller->key.other, "");

	start_list(layout, true);
	put_line(layout, "", &graph->functions, function, function->key.symbol, "");

	start_list(layout, false);
	add_to_totals(layout, &graph->functions, function);
	OP_EACH_CHILD (callee, &graph->callees, function)
		add_to_totals(layout, &graph->callees, callee);
	OP_EACH_CHILD (callee, &graph->callees, function) {
		if (!has_put_self && callee->weight <= function->weight) {
			put_line(layout, "  ", &graph->functions, function, function->key.symbol,
				 " [self]");
			has_put_self = true;
		}
		put_line(layout, "  ", &graph->callees, callee, callee->key.other, "");
	}
	if (!has_put_self)
		put_line(layout, "  ", &graph->functions, function, function->key.symbol,
			 " [self]");
	fputs(RULE, layout->symbols.report->out);
}

struct op_error *op_write_call_graph(const struct op_report *report)
{
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };
	OP_AUTO(op_call_graph_deinit) struct op_call_graph graph = { 0 };

	op_columns_init(&columns, report->profile,
			op_columns_readable_axes(report->profile, report->profile->query->notes));
	op_call_graph_build(&graph, report->profile, &columns, op_report_symbol_keys(report));
	op_table_sort(&graph.functions, &report->sort);
	/* Percentages count only the symbols that the filters select. */
	OP_EACH (function, graph.functions.lines)
		if (!op_profile_wants_symbol(report->profile, function->key.symbol))
			OP_EACH_CELL (cell, &graph.functions, function)
				columns.at[cell->column].weight -= cell->weight;
	op_table_hide_below(&graph.functions, report->threshold);
	OP_TRY(op_table_require_shown(&graph.functions, report->threshold));
	OP_TRY(op_call_graph_arrange(&graph));

	struct graph_layout layout = { .totals = op_alloc(columns.len, sizeof *layout.totals) };

	op_symbol_layout_init(&layout.symbols, report, &graph.functions);
	op_put_symbol_heading(&layout.symbols);
	fputs(RULE, report->out);
	OP_EACH (function, graph.functions.lines)
		if (!function->hidden)
			put_block(&layout, &graph, function);
	op_symbol_layout_deinit(&layout.symbols);
	free(layout.totals);
	return NULL;
}
