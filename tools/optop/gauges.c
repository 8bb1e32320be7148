/* Shows a snapshot's metrics, with the figures and the styles that opstat has. */
#include "tools/optop/optop.h"

#include "libformat/text/stats_text.h"
#include "libutil/when.h"

#define MOST_HAPPENINGS 2

/* A figure, by its name in opstat, and the text that stands before it. */
struct gauge {
	const char *before, *name;
};

static struct op_stat_column column_named(enum op_subject_kind kind, const char *name)
{
	const struct op_stat_column *column = op_stat_figures[kind];
	bool is_peak = op_starts_with(name, "peak_");

	while (strcmp(column->name, name + (is_peak ? strlen("peak_") : 0)) != 0)
		column++;
	struct op_stat_column found = *column;

	found.is_peak = is_peak;
	return found;
}

static struct op_stat_cell cell_of(const struct snapshot *snapshot,
				   const struct op_subject *subject,
				   const struct op_stat_column *column)
{
	return op_stats_cell(&(struct op_stats){ .profile = snapshot->profile },
			     &(struct op_stat_row){ op_history_at(&snapshot->profile->history, 0),
						    .subject = subject },
			     column);
}

/* Without a subject, the figure is shown as absent. */
static void put_figure(struct op_buffer *line, const struct snapshot *snapshot,
		       const struct op_subject *subject, const char *name, int width)
{
	struct op_stat_column column =
		subject ? column_named(subject->key.kind, name) : (struct op_stat_column){ 0 };
	OP_AUTO_FREE char *text =
		op_stat_cell_text(&column, subject ? cell_of(snapshot, subject, &column)
						   : (struct op_stat_cell){ 0 });

	op_put_format(line, "%*s", width, text);
}

void snapshot_gauges(const struct snapshot *snapshot, struct op_list *lines)
{
	static const struct gauge gauges[] = {
		{ "CPU%  user ", "user_percent" },
		{ "  system ", "system_percent" },
		{ "  iowait ", "iowait_percent" },
		{ "  irq ", "interrupt_percent" },
		{ "  steal ", "steal_percent" },
		{ "  run queue ", "run_queue" },
		{ "\nMemory  used ", "memory_used_bytes" },
		{ " of ", "memory_total_bytes" },
		{ "  swap ", "swap_used_bytes" },
		{ "    Pressure%  cpu ", "cpu_pressure_percent" },
		{ "  memory ", "memory_pressure_percent" },
		{ "  io ", "io_pressure_percent" },
		{ "\nDisk  busy% ", "disk_busy_percent" },
		{ "  read/s ", "read_bytes_per_second" },
		{ "  write/s ", "written_bytes_per_second" },
		{ "    Network  rx/s ", "received_bytes_per_second" },
		{ "  tx/s ", "sent_bytes_per_second" },
	};
	const struct op_history *history = snapshot->profile ? &snapshot->profile->history : NULL;
	const struct op_subject *machine =
		history ? op_metrics_find(op_history_at(history, 0),
					  (struct op_subject_key){ .kind = OP_OF_MACHINE })
			: NULL;
	OP_AUTO_FREE struct op_buffer text = { 0 };

	if (!machine)
		return;
	for (size_t i = 0; i < OP_LEN(gauges); i++) {
		op_put_format(&text, "%s", gauges[i].before);
		put_figure(&text, snapshot, machine, gauges[i].name, 0);
	}
	op_list_split(lines, op_buffer_text(&text), '\n');
	for (size_t i = 0; i < OP_MIN(history->happenings.len, MOST_HAPPENINGS); i++) {
		OP_AUTO_FREE char *what = op_describe_happening(&history->happenings.at[i]);
		OP_AUTO_FREE char *raw = op_format(
			"%.8s %s",
			strchr(op_time_text(history->happenings.at[i].wall_ns).text, ' ') + 1,
			what);

		OP_PUSH(*lines, op_printable(raw));
	}
}

static double figure_of(const struct snapshot *snapshot, const struct entry *entry,
			const char *name)
{
	struct op_stat_column column = column_named(OP_OF_PROCESS, name);

	return cell_of(snapshot, entry->subject, &column).number;
}

void group_measure(const struct snapshot *snapshot, struct entry *entry)
{
	entry->self = entry->total = entry->subject ? figure_of(snapshot, entry, "cpu_percent") : 0;
	if (!entry->subject)
		return;
	entry->memory = figure_of(snapshot, entry, "peak_rss_bytes");
	entry->disk = figure_of(snapshot, entry, "read_bytes_per_second") +
		      figure_of(snapshot, entry, "written_bytes_per_second");
}

char *group_text(const struct snapshot *snapshot, const struct entry *entry)
{
	static const struct gauge columns[] = { { "cpu%", "cpu_percent" },
						{ "delay_s", "run_delay_seconds" },
						{ "memory", "peak_rss_bytes" },
						{ "read/s", "read_bytes_per_second" },
						{ "write/s", "written_bytes_per_second" },
						{ "procs", "processes" } };
	enum { WIDTH = 8 };
	struct op_buffer line = { 0 };

	for (size_t i = 0; i < OP_LEN(columns); i++)
		if (entry)
			put_figure(&line, snapshot, entry->subject, columns[i].name, WIDTH);
		else
			op_put_format(&line, "%*s", WIDTH, columns[i].before);
	if (entry)
		op_put_format(&line, " %8" PRIu64 "  ", entry->samples);
	op_put_printable(&line, entry ? entry->name : "  samples  ");
	op_put_format(&line, "%s", entry ? "" : op_group_keys[snapshot->query.group.key]);
	return op_buffer_text(&line);
}
