#include "libformat/export/rows.h"

#include "libpp/views/amounts.h"

void op_each_flat_row(const struct op_report *report,
		      void (*visit)(void *context, const struct op_flat_row *row), void *context)
{
	struct op_profile *profile = report->profile;
	OP_AUTO(op_columns_deinit) struct op_columns columns = { 0 };
	OP_AUTO_TABLE struct op_table table = { 0 };
	bool with_symbols = report->view != OP_VIEW_SUMMARY;

	op_columns_init(&columns, profile, OP_AXIS_CPU | OP_AXIS_THREAD | OP_AXIS_HOST);
	op_table_build(&table, profile, &columns,
		       OP_BY_GROUP | OP_BY_APPLICATION | OP_BY_IMAGE |
			       (with_symbols ? OP_BY_SYMBOL : 0));
	op_table_sort(&table, &report->sort);
	OP_EACH (line, table.lines) {
		OP_EACH_CELL (cell, &table, line) {
			const struct op_column *column = &columns.at[cell->column];
			const struct op_profile_event *event = &profile->events.at[column->event];
			struct op_flat_row row = {
				.event = &event->info,
				.host = column->host,
				.cgroup = op_rows_have_owners(report) ? NULL : line->key.group,
				.owner = op_rows_have_owners(report) ? line->key.group : NULL,
				.application =
					op_profile_image_name(profile, line->key.application, true),
				.image = op_profile_image_name(profile, line->key.image, true),
				.symbol = with_symbols ? op_profile_symbol_name(profile,
										line->key.symbol)
						       : NULL,
				.cpu = column->cpu,
				.tgid = column->tgid,
				.tid = column->tid,
				.samples = cell->samples,
				.weight = cell->weight,
				.percent = op_percent(cell->weight, event->weight),
				.amount = op_amount_of(profile, column->event, cell->weight),
				.rate = op_rate_of(profile, column->event, cell->weight),
				.amount_unit = op_amount_unit(profile, column->event),
			};

			if (row.percent >= report->threshold)
				visit(context, &row);
		}
	}
}
