#include "libpp/views/stats.h"

#include <strings.h>
#include <sys/wait.h>

#define ABSENT ((struct op_stat_cell){ .type = OP_CELL_ABSENT })
#define ALL_CPU_TIME ((1ULL << OP_CPU_METRICS) - 1)

static bool has_peak(const struct op_stat_column *column)
{
	return column->source <= OP_STAT_FULLNESS;
}

static void add_columns(struct op_stats *stats, const struct op_stat_column *list)
{
	for (; list->name || list->title; list++) {
		OP_PUSH(stats->columns, *list);
		if (!has_peak(list))
			continue;
		OP_AUTO_FREE char *name = op_format("peak_%s", list->name);
		struct op_stat_column peak = *list;

		peak.name = op_strings_add(&stats->names, name);
		peak.is_peak = true;
		OP_PUSH(stats->columns, peak);
	}
}

void op_stats_choose_columns(struct op_stats *stats, const struct op_query *query)
{
	static const char *const names[OP_OF_PROCESS] = { NULL,	       "cpu",	     "disk",
							  "interface", "filesystem", "cgroup" };
	bool is_by_process = stats->kind == OP_OF_PROCESS && !query->group.joins_processes;
	const char *name = stats->kind == OP_OF_PROCESS ? op_group_keys[query->group.key]
			   : query->group.hosts_apart	? "host"
							: names[stats->kind];

	if (query->group.has_timeline) {
		OP_PUSH(stats->columns, { is_by_process ? "interval_start" : "start", "from",
					  .source = OP_STAT_FROM });
		OP_PUSH(stats->columns,
			{ is_by_process ? "interval_end" : "end", .source = OP_STAT_UNTIL });
		OP_PUSH(stats->columns,
			{ "seconds", NULL, OP_STAT_SECONDS, .style = OP_STYLE_DECIMAL });
	}
	if (is_by_process)
		add_columns(stats, op_stat_process_before);
	else if (stats->kind == OP_OF_CPU)
		OP_PUSH(stats->columns, { name, name, .source = OP_STAT_NUMBER });
	else if (name) /* Scripts find a row's name under both words, and text has it last. */
		add_columns(stats,
			    (const struct op_stat_column[]){ { name, .source = OP_STAT_NAME },
							     { "name", .source = OP_STAT_NAME },
							     { 0 } });
	if (query->group.hosts_apart)
		add_columns(stats, op_stat_host_before);
	add_columns(stats, op_stat_figures[stats->kind]);
	if (is_by_process)
		add_columns(stats, op_stat_process_after);
	else if (name && stats->kind != OP_OF_CPU)
		OP_PUSH(stats->columns, { NULL, name, .source = OP_STAT_NAME });
}

static const struct op_stat_column *column_called(const struct op_stats *stats, const char *word)
{
	OP_EACH (column, stats->columns) {
		const char *title = column->is_peak ? column->peak_title : column->title;

		if ((column->name && !strcasecmp(column->name, word)) ||
		    (title && !strcasecmp(title, word)))
			return column;
	}
	return NULL;
}

const struct op_stat_column *op_stats_find_column(const struct op_stats *stats, const char *word)
{
	static const char *const meanings[][2] = {
		{ "cpu", "cpu_seconds" },	{ "mem", "peak_rss_bytes" },
		{ "mem", "peak_memory_bytes" }, { "memory", "peak_rss_bytes" },
		{ "disk", "written_bytes" },	{ "io", "written_bytes" },
		{ "write", "written_bytes" },	{ "delay", "run_delay_seconds" },
		{ "busy", "busy_percent" },	{ "throttled", "throttled_seconds" },
	};
	const struct op_stat_column *column = column_called(stats, word);

	for (size_t i = 0; i < OP_LEN(meanings) && !column; i++)
		if (!strcasecmp(word, meanings[i][0]))
			column = column_called(stats, meanings[i][1]);
	return column;
}

static struct op_stat_cell number(double value)
{
	return (struct op_stat_cell){ OP_CELL_NUMBER, .number = value };
}

static struct op_stat_cell ratio(double part, double whole)
{
	return whole > 0 ? number(part / whole) : ABSENT;
}

/* Returns the metrics' sum in seconds or bytes. A counter's peak is an amount in each second. */
static double sum_of(const struct op_stat_row *row, uint64_t metrics, bool is_peak)
{
	const struct op_metric_info *infos = op_subject_kinds[row->subject->key.kind].metrics;
	const struct op_value *values = op_values_of(row->metrics, row->subject);
	double sum = 0;

	for (; metrics; metrics &= metrics - 1) {
		int i = __builtin_ctzll(metrics);

		sum += infos[i].unit *
		       (!is_peak ? (double)values[i].value
			: infos[i].type == OP_COUNTER
				? (double)values[i].most * OP_SECOND / OP_PEAK_SPAN_NS
				: (double)values[i].most);
	}
	return sum;
}

static struct op_stat_cell figure_of(const struct op_stat_row *row,
				     const struct op_stat_column *column)
{
	uint64_t needed = column->metrics | column->whole;
	double seconds = (double)row->metrics->measured_ns / OP_SECOND,
	       total = sum_of(row, column->metrics, false),
	       peak = sum_of(row, column->metrics, true),
	       rate = column->is_peak ? OP_MAX(peak, total / seconds) : total / seconds,
	       level = column->is_peak ? peak : total;

	if ((row->subject->present & needed) != needed)
		return ABSENT;
	switch (column->source) {
	case OP_STAT_RATE:
		return number(rate);
	case OP_STAT_TIME_SHARE:
		return number(100 * rate);
	case OP_STAT_CPU_SHARE:
		peak = sum_of(row, ALL_CPU_TIME, false) / seconds;
		return ratio(100 * OP_MIN(rate, peak), peak);
	case OP_STAT_FULLNESS:
		return ratio(100 * level, sum_of(row, column->whole, false));
	case OP_STAT_LATENCY:
		return ratio(1000 * total, sum_of(row, column->whole, false));
	default:
		return number(level);
	}
}

/* Takes over the text. */
static struct op_stat_cell text_cell(struct op_profile *profile, char *owned)
{
	struct op_stat_cell cell = { OP_CELL_TEXT,
				     .text = op_strings_add(&profile->strings, owned) };

	free(owned);
	return *cell.text ? cell : ABSENT;
}

static struct op_stat_cell time_cell(uint64_t wall_ns)
{
	return wall_ns ? (struct op_stat_cell){ OP_CELL_TIME, .wall_ns = wall_ns } : ABSENT;
}

static struct op_stat_cell ending_of(const struct op_stats *stats, const struct op_stat_row *row,
				     enum op_stat_source source)
{
	const struct op_value *values = op_values_of(row->metrics, row->subject);
	int status = (int)values[OP_PROCESS_STATUS].value;

	if (source == OP_STAT_END)
		return time_cell(values[OP_PROCESS_END].value * OP_MS);
	if (!op_subject_has(row->subject, OP_PROCESS_STATUS))
		return source == OP_STAT_ENDING && values[OP_PROCESS_END].value
			       ? text_cell(stats->profile, op_strdup("?"))
			       : ABSENT;
	if (source == OP_STAT_ENDING)
		return text_cell(stats->profile, WIFSIGNALED(status)
							 ? op_format("sig%d", WTERMSIG(status))
							 : op_format("%d", WEXITSTATUS(status)));
	if (source == OP_STAT_SIGNAL)
		return WIFSIGNALED(status) ? number(WTERMSIG(status)) : ABSENT;
	return WIFSIGNALED(status) ? ABSENT : number(WEXITSTATUS(status));
}

static struct op_stat_cell fact_of_process(const struct op_stats *stats,
					   const struct op_stat_row *row,
					   const struct op_stat_column *column)
{
	const struct op_process_info *process =
		&stats->profile->history.processes.at[row->subject->key.number];

	switch (column->source) {
	case OP_STAT_PID:
		return process->pid ? number(process->pid) : ABSENT;
	case OP_STAT_PARENT:
		return process->pid || process->parent_pid ? number(process->parent_pid) : ABSENT;
	case OP_STAT_UID:
		return process->uid == UINT32_MAX ? ABSENT : number(process->uid);
	case OP_STAT_GROUP:
		return text_cell(stats->profile,
				 op_group_of_process(process, (enum op_group_key)column->whole));
	case OP_STAT_COMMAND_LINE:
		return text_cell(stats->profile,
				 op_strdup(stats->command_lines && *process->command_line
						   ? process->command_line
						   : process->name));
	case OP_STAT_START:
		return time_cell(process->start_wall_ns);
	default:
		return process->pid ? ending_of(stats, row, column->source) : ABSENT;
	}
}

struct op_stat_cell op_stats_cell(const struct op_stats *stats, const struct op_stat_row *row,
				  const struct op_stat_column *column)
{
	const struct op_profile *profile = stats->profile;
	struct op_time_range span = row->interval < profile->intervals.len
					    ? profile->intervals.at[row->interval].span
					    : (struct op_time_range){ 0 };

	switch (column->source) {
	case OP_STAT_FROM:
		return time_cell(span.from_wall_ns);
	case OP_STAT_UNTIL:
		return time_cell(span.until_wall_ns);
	case OP_STAT_SECONDS:
		return number((double)row->metrics->measured_ns / OP_SECOND);
	case OP_STAT_NAME:
		return row->subject->key.name
			       ? (struct op_stat_cell){ OP_CELL_TEXT,
							.text = row->subject->key.name }
			       : ABSENT;
	case OP_STAT_NUMBER:
		return number(row->subject->key.number);
	default:
		return column->source < OP_STAT_FROM ? figure_of(row, column)
						     : fact_of_process(stats, row, column);
	}
}

/* `direction` is 1 for a rising order, and -1 for a falling one. Absent cells come last in both. */
static int compare_rows(const void *first, const void *second, void *direction)
{
	const struct op_stat_row *a = first, *b = second;
	int order = a->key.type == OP_CELL_TEXT && b->key.type == OP_CELL_TEXT
			    ? strcmp(a->key.text, b->key.text)
		    : a->key.type == OP_CELL_TIME ? OP_COMPARE(a->key.wall_ns, b->key.wall_ns)
						  : OP_COMPARE(a->key.number, b->key.number);

	if (a->key.type != b->key.type)
		return OP_COMPARE(b->key.type, a->key.type);
	return order			  ? order * *(int *)direction
	       : a->subject != b->subject ? OP_COMPARE(a->subject, b->subject)
					  : 0;
}

static void sort_from(struct op_stats *stats, size_t first, const struct op_stat_column *order,
		      bool is_reversed)
{
	int direction = (order->source < OP_STAT_FROM) == is_reversed ? 1 : -1;

	for (size_t i = first; i < stats->rows.len; i++)
		stats->rows.at[i].key = op_stats_cell(stats, &stats->rows.at[i], order);
	if (stats->rows.len > first)
		qsort_r(stats->rows.at + first, stats->rows.len - first, sizeof *stats->rows.at,
			compare_rows, &direction);
}

/* Sorts the rows from `first` on, and keeps the top ones. Returns where the next rows will start.
 */
static size_t rank_from(struct op_stats *stats, size_t first, const struct op_stat_column *order,
			bool is_reversed, size_t top)
{
	if (order)
		sort_from(stats, first, order, is_reversed);
	if (top && stats->rows.len > first + top) {
		stats->rows_left_out += stats->rows.len - first - top;
		stats->rows.len = first + top;
	}
	return stats->rows.len;
}

/* The machine has one row in each interval, so those are sorted together. */
void op_stats_make_rows(struct op_stats *stats, const struct op_stat_column *order,
			bool is_reversed, size_t top)
{
	const struct op_history *history = &stats->profile->history;
	bool is_machine = stats->kind == OP_OF_MACHINE;
	size_t first = 0;

	if (!order && (!is_machine || is_reversed || history->hosts.len))
		order = column_called(stats, is_machine && !history->hosts.len
						     ? "start"
						     : op_stat_orders[stats->kind]);
	stats->order = order;
	for (uint32_t i = 0; i < history->intervals.len; i++) {
		OP_EACH (subject, history->intervals.at[i].subjects)
			if (subject->key.kind == stats->kind)
				OP_PUSH(stats->rows,
					{ &history->intervals.at[i], subject, .interval = i });
		if (!is_machine || i + 1 == history->intervals.len)
			first = rank_from(stats, first, order, is_reversed, top);
	}
	OP_EACH (host, history->hosts) {
		OP_PUSH(stats->rows,
			{ &host->metrics, host->metrics.subjects.at, .interval = host->interval });
		if (host + 1 == history->hosts.at + history->hosts.len ||
		    host[1].interval != host->interval)
			first = rank_from(stats, first, order, is_reversed, top);
	}
}

void op_stats_explain(const struct op_stats *stats, const struct op_notes *notes)
{
	const struct op_profile *profile = stats->profile;
	bool has_pools = false;

	OP_EACH (absence, profile->history.absences)
		op_note(notes, "note: not measured: %s", *absence);
	if (stats->kind == OP_OF_CGROUP)
		op_note(notes, "note: a cgroup has no figure where its controller is off, or where "
			       "no limit is set");
	OP_EACH (row, stats->rows)
		has_pools |= stats->kind == OP_OF_PROCESS && !row->subject->key.name &&
			     !profile->history.processes.at[row->subject->key.number].pid;
	if (has_pools)
		op_note(notes,
			"note: a row with no PID is a pool of short or light processes that were "
			"alike%s",
			profile->coverage.has_rollups ? "; --exact keeps more of them apart" : "");
	if (profile->history.measured_ns < profile->coverage.recorded_ns / 10 * 9)
		op_note(notes, "note: only %.0f%% of the recorded time has metrics",
			op_percent(profile->history.measured_ns, profile->coverage.recorded_ns));
}

void op_stats_deinit(struct op_stats *stats)
{
	free(stats->columns.at);
	free(stats->rows.at);
	op_strings_deinit(&stats->names);
}
