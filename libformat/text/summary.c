/* Writes the default report: a line for each application, with its images indented below it. */
#include "libformat/text/text.h"
#include "libformat/text/writers.h"

#define LABEL_WIDTH 17

struct summary {
	const struct op_report *report;
	struct op_columns columns;
	struct op_table levels[3]; /* Groups if they were requested, applications, and images. */
	size_t level_count;
};

static void put_label(const struct summary *summary, const struct op_column *column)
{
	const struct op_profile *profile = summary->report->profile;
	OP_AUTO_FREE struct op_buffer label = { 0 };

	if (column->tgid != OP_MERGED)
		op_put_format(&label, "%s:%u", column->tid == OP_MERGED ? "tgid" : "tid",
			      column->tid == OP_MERGED ? column->tgid : column->tid);
	if (column->cpu != OP_MERGED)
		op_put_format(&label, "%scpu:%u", label.len ? "," : "", column->cpu);
	if (!label.len || profile->events.len > 1) {
		op_put(&label, ",", label.len > 0);
		op_put_printable(&label, profile->events.at[column->event].info.name);
		op_put_format(&label, ":%" PRIu64, op_profile_event_count(profile, column->event));
	}
	fprintf(summary->report->out, label.len > LABEL_WIDTH ? "%.14s...|" : "%17s|",
		op_buffer_text(&label));
}

static void put_heading(const struct summary *summary, const char *indent)
{
	FILE *out = summary->report->out;

	if (summary->report->no_header)
		return;
	fputs(indent, out);
	OP_EACH (column, summary->columns)
		put_label(summary, column);
	fprintf(out, "\n%s", indent);
	for (size_t i = 0; i < summary->columns.len; i++)
		fprintf(out, "%9s|      %%|",
			op_amount_title(summary->report, summary->columns.at[i].event));
	fprintf(out, "\n%s", indent);
	for (size_t i = 0; i < summary->columns.len; i++)
		fputs("------------------", out);
	fputc('\n', out);
}

/* Returns the weight that is 100% for a line: its parent's, or else the whole column's. */
static uint64_t whole_for(const struct summary *summary, size_t level, const struct op_line *line,
			  uint32_t column)
{
	if (!level || summary->report->global_percent)
		return summary->columns.at[column].weight;
	return op_table_cell(&summary->levels[level - 1],
			     &summary->levels[level - 1].lines.at[line->parent], column)
		.weight;
}

static bool reaches_threshold(const struct summary *summary, size_t level,
			      const struct op_line *line)
{
	OP_EACH_CELL (cell, &summary->levels[level], line)
		if (op_percent(cell->weight, whole_for(summary, level, line, cell->column)) >=
		    summary->report->threshold)
			return true;
	return false;
}

static void put_line(const struct summary *summary, size_t level, const struct op_line *line)
{
	const struct op_report *report = summary->report;
	const struct op_table *table = &summary->levels[level];
	const char *indent = &"\t\t"[2 - level];
	char amount[32], percent[16];

	if (!reaches_threshold(summary, level, line))
		return;
	fputs(indent, report->out);
	for (uint32_t i = 0; i < summary->columns.len; i++) {
		struct op_cell cell = op_table_cell(table, line, i);

		fprintf(report->out, "%9s %s ",
			op_amount_text(amount, report, summary->columns.at[i].event, cell),
			op_percent_text(percent, op_percent(cell.weight,
							    whole_for(summary, level, line, i))));
	}
	OP_AUTO_FREE struct op_buffer name = { 0 };

	op_put_printable(&name, table->by == OP_BY_GROUP
					? op_group_name(line->key.group)
					: op_profile_image_name(report->profile,
								table->by & OP_BY_IMAGE
									? line->key.image
									: line->key.application,
								report->whole_paths));
	size_t used = 8 * level + (LABEL_WIDTH + 1) * summary->columns.len;

	if (report->width > used && !report->whole_paths)
		op_cut_to_width(&name, 0, report->width - used);
	fprintf(report->out, "%s\n", op_buffer_text(&name));
	if (level + 1 == summary->level_count)
		return;
	const struct op_table *inner = table + 1;

	if (inner->by & OP_BY_IMAGE && line->child_count == 1 &&
	    inner->lines.at[line->first_child].key.image == line->key.application)
		return;
	put_heading(summary, indent - 1);
	OP_EACH_CHILD (child, inner, line)
		put_line(summary, level + 1, child);
}

struct op_error *op_write_summary(const struct op_report *report)
{
	static const unsigned keys[] = { OP_BY_GROUP, OP_BY_APPLICATION, OP_BY_IMAGE };
	struct summary summary = { .report = report };
	unsigned by = 0;

	op_columns_init(&summary.columns, report->profile,
			op_columns_readable_axes(report->profile, report->profile->query->notes));
	for (size_t i = !report->by_group; i < OP_LEN(keys); i++) {
		struct op_table *table = &summary.levels[summary.level_count++];

		op_table_build(table, report->profile, &summary.columns, by |= keys[i]);
		op_table_sort(table, &report->sort);
		if (table != summary.levels)
			op_table_nest(table, table - 1);
	}
	if (!report->no_header)
		op_put_header(report->out, "", report->profile, &summary.columns);
	put_heading(&summary, "");
	for (size_t i = 0; i < OP_MIN(summary.levels[0].lines.len, report->top); i++)
		put_line(&summary, 0, &summary.levels[0].lines.at[i]);
	for (size_t i = 0; i < summary.level_count; i++)
		op_table_deinit(&summary.levels[i]);
	op_columns_deinit(&summary.columns);
	return NULL;
}
