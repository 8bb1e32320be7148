#include "libformat/text/stats_text.h"

#include "libformat/text/remarks.h"
#include "libformat/text/text.h"
#include "libutil/when.h"

#define WIDEST_NAME 28 /* A longer name shifts the rest of its own line only. */
#define LEAST_NAME 16  /* A terminal may cut a name to this width. */

/* A column that text shows. */
struct shown {
	const struct op_stat_column *column;
	const char *title;
	size_t width;
};

struct layout {
	const struct op_stat_report *report;
	OP_VEC(struct shown) columns;
};

/* Gives three digits at most, and a letter for a power of `base`. */
static char *brief(double number, double base, const char *letters)
{
	size_t power = 0;

	for (; number >= 999.5 && letters[power]; power++)
		number /= base;
	return op_format("%.*f%.*s",
			 number < 9.95 && (power || number != (double)(int)number) ? 1 : 0, number,
			 power ? 1 : 0, letters + power - !!power);
}

char *op_stat_cell_text(const struct op_stat_column *column, struct op_stat_cell cell)
{
	if (cell.type == OP_CELL_ABSENT)
		return op_strdup("-");
	if (cell.type == OP_CELL_TEXT)
		return op_printable(cell.text);
	if (cell.type == OP_CELL_TIME)
		return op_format("%.19s", op_time_text(cell.wall_ns + OP_SEAMLESS_NS).text);
	if (column->source >= OP_STAT_NUMBER)
		return op_format("%.0f", cell.number);
	if (column->style >= OP_STYLE_PERCENT)
		return op_format(column->style == OP_STYLE_PERCENT ? "%.1f" : "%.2f", cell.number);
	return column->style == OP_STYLE_BYTES
		       ? brief((double)(uint64_t)(cell.number + 0.5), 1024, "KMGTP")
		       : brief(cell.number, 1000, "kMGT");
}

static bool is_text(const struct op_stat_column *column)
{
	return column->source == OP_STAT_FROM || column->source == OP_STAT_NAME ||
	       column->source == OP_STAT_GROUP || column->source == OP_STAT_COMMAND_LINE;
}

static void choose_columns(struct layout *layout)
{
	OP_EACH (column, layout->report->stats->columns) {
		bool has_twin = column->source <= OP_STAT_FULLNESS && !column->peak_title;
		const char *title =
			column->is_peak && column->peak_title ? column->peak_title : column->title;

		if (title && (!has_twin || column->is_peak == layout->report->shows_peaks))
			OP_PUSH(layout->columns, { column, title, strlen(title) });
	}
}

/* Without a row, this returns the title. The caller frees the text. */
static char *text_of(const struct layout *layout, const struct op_stat_row *row,
		     const struct shown *shown)
{
	const struct op_stats *stats = layout->report->stats;

	if (row && shown->column->source == OP_STAT_FROM && row->interval == UINT32_MAX)
		return op_strdup(layout->report->shows_peaks ? "highest" : "whole period");
	if (!row)
		return op_strdup(shown->title);
	struct op_stat_cell cell = op_stats_cell(stats, row, shown->column);

	/* A row of less than a second can have a higher rate than any stored peak. */
	for (size_t i = 0;
	     row->interval == UINT32_MAX && shown->column->is_peak && i < stats->rows.len; i++)
		cell.number =
			OP_MAX(cell.number,
			       op_stats_cell(stats, &stats->rows.at[i], shown->column).number);
	return op_stat_cell_text(shown->column, cell);
}

static void widen(struct layout *layout, const struct op_stat_row *row)
{
	OP_EACH (shown, layout->columns) {
		OP_AUTO_FREE char *text = text_of(layout, row, shown);

		shown->width = OP_MAX(shown->width,
				      OP_MIN(op_display_width(text, strlen(text)), WIDEST_NAME));
	}
}

static void put_line(const struct layout *layout, const struct op_stat_row *row)
{
	OP_AUTO_FREE struct op_buffer line = { 0 };

	OP_EACH (shown, layout->columns) {
		OP_AUTO_FREE char *text = text_of(layout, row, shown);
		bool is_last = shown + 1 == layout->columns.at + layout->columns.len;
		int padding = (int)(shown->width -
				    OP_MIN(shown->width, op_display_width(text, strlen(text))));

		if (is_text(shown->column))
			op_put_format(&line, "%s%s%*s", line.len ? "  " : "", text,
				      is_last ? 0 : padding, "");
		else
			op_put_format(&line, "%s%*s%s", line.len ? " " : "", padding, "", text);
	}
	if (layout->report->width)
		op_cut_to_width(&line, 0, layout->report->width);
	fprintf(layout->report->out, "%s\n", op_buffer_text(&line));
}

static size_t width_of(const struct layout *layout)
{
	size_t width = 0;

	OP_EACH (shown, layout->columns)
		width += is_text(shown->column)
				 ? OP_MIN(shown->width,
					  shown == layout->columns.at ? SIZE_MAX : LEAST_NAME) +
					   2
				 : shown->width + 1;
	return width - 2;
}

/* Returns how many rows have a figure above zero in the column. */
static size_t count_figures(const struct op_stats *stats, const struct op_stat_column *column)
{
	size_t count = 0;

	OP_EACH (row, stats->rows) {
		struct op_stat_cell cell = op_stats_cell(stats, row, column);

		count += cell.type == OP_CELL_NUMBER ? cell.number >= 0.05
						     : cell.type != OP_CELL_ABSENT;
	}
	return count;
}

/* Leaves out columns until the rest fit the terminal: first the empty ones, and then from the
 * right. */
static void fit_columns(struct layout *layout)
{
	const struct op_stats *stats = layout->report->stats;
	OP_AUTO_FREE struct op_buffer hidden = { 0 };

	for (int pass = 0; layout->report->width && layout->columns.at && pass < 2; pass++)
		for (size_t i = layout->columns.len - 1;
		     i-- > 1 && width_of(layout) > layout->report->width;) {
			struct shown *shown = &layout->columns.at[i];

			if (shown->column == stats->order ||
			    (!pass && count_figures(stats, shown->column)))
				continue;
			op_put_format(&hidden, " %s", shown->title);
			memmove(shown, shown + 1, (--layout->columns.len - i) * sizeof *shown);
		}
	if (hidden.len)
		op_note(stats->profile->query->notes,
			"note: a wider terminal, or a pipe, also shows:%s",
			op_buffer_text(&hidden));
}

static void put_heading(void *out, const char *text)
{
	op_put_owned_line(out, "", op_strdup(text));
}

static void put_rows(const struct layout *layout)
{
	const struct op_stat_report *report = layout->report;
	const struct op_stats *stats = report->stats;
	size_t at = 0;

	for (size_t i = 0; report->is_in_order && i < stats->profile->intervals.len; i++) {
		op_put_remarks_before(report->out, stats->profile, i, false);
		for (; at < stats->rows.len && stats->rows.at[at].interval == i; at++)
			put_line(layout, &stats->rows.at[at]);
		op_put_remarks_after(report->out, stats->profile, i);
	}
	for (; at < stats->rows.len; at++)
		put_line(layout, &stats->rows.at[at]);
}

void op_write_stats_text(const struct op_stat_report *report)
{
	const struct op_stats *stats = report->stats;
	const struct op_machine *machine = &stats->profile->machine;
	OP_AUTO(op_metrics_deinit) struct op_metrics whole = { 0 };
	struct layout layout = { .report = report };

	choose_columns(&layout);
	OP_EACH (row, stats->rows)
		widen(&layout, row);
	OP_EACH (metrics, stats->profile->history.intervals)
		if (stats->kind == OP_OF_MACHINE && stats->rows.len > 1 && !report->no_header)
			op_metrics_merge(&whole, metrics);
	struct op_stat_row summary = { &whole, whole.subjects.at, .interval = UINT32_MAX };

	if (summary.subject)
		widen(&layout, &summary);
	fit_columns(&layout);
	if (!report->no_header) {
		op_put_owned_line(report->out, "",
				  stats->profile->is_named
					  ? op_strdup(machine->host)
					  : op_format("%s: %u CPUs, Linux %s", machine->host,
						      machine->cpu_count, machine->kernel_release));
		op_profile_explain_span(stats->profile,
					&(struct op_notes){ put_heading, report->out });
		put_line(&layout, NULL);
	}
	put_rows(&layout);
	if (summary.subject)
		put_line(&layout, &summary);
	free(layout.columns.at);
}
