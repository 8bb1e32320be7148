#include "libformat/export/stats_export.h"

#include "libformat/export/json_stream.h"
#include "libutil/when.h"

#include <math.h>

static json_t *value_of(const struct op_stat_column *column, struct op_stat_cell cell)
{
	switch (cell.type) {
	case OP_CELL_NUMBER:
		return column->style <= OP_STYLE_BYTES && column->source != OP_STAT_RATE
			       ? json_integer(llround(cell.number))
			       : json_real(round(cell.number * 1e6) / 1e6);
	case OP_CELL_TEXT:
		return op_json_text(cell.text);
	case OP_CELL_TIME:
		return json_string(op_iso_time_text(cell.wall_ns).text);
	default:
		return json_null();
	}
}

static json_t *row_of(const struct op_stats *stats, const struct op_stat_row *row)
{
	json_t *object = json_object();

	OP_EACH (column, stats->columns)
		if (column->name)
			json_object_set_new_nocheck(
				object, column->name,
				value_of(column, op_stats_cell(stats, row, column)));
	return object;
}

void op_write_stats_csv(const struct op_stat_report *report)
{
	const char *comma = "";

	OP_EACH (column, report->stats->columns)
		if (column->name && !report->no_header) {
			fprintf(report->out, "%s%s", comma, column->name);
			comma = ",";
		}
	fputs(report->no_header ? "" : "\r\n", report->out);
	OP_EACH (row, report->stats->rows)
		op_put_csv_row(report->out, row_of(report->stats, row), false);
}

void op_write_stats_json(const struct op_stat_report *report)
{
	const struct op_stats *stats = report->stats;
	struct op_json_list list = { .out = report->out };

	op_json_put_opening(report->out, stats->profile);
	op_stats_explain(stats, &(struct op_notes){ op_json_put_note,
						    op_json_begin_list(&list, ",\n\"notes\": [") });
	op_json_begin_list(&list, "],\n\"happenings\": [");
	OP_EACH (happened, stats->profile->history.happenings)
		op_json_put_item(&list, op_json_happening(happened));
	op_json_begin_list(&list, "],\n\"rows\": [");
	OP_EACH (row, stats->rows)
		op_json_put_item(&list, row_of(stats, row));
	fputs("]}\n", report->out);
}
