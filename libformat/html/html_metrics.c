#include "libformat/html/html_metrics.h"

#include "libformat/html/page.h"
#include "libpp/views/stats.h"

#include <math.h>

/*
 * Each interval keeps the processes that lead in each figure, with this many rows in all at most.
 * The rest are summed in one row.
 */
#define MOST_ROWS 30000

enum figure { CPU, DELAY, PEAK, READ, WRITTEN, GROWTH, FIGURES };

/* What one process did in one interval, in milliseconds and KiB. */
struct use {
	uint32_t process;
	uint64_t of[FIGURES];
	uint64_t before,
		count; /* Its memory when the interval began; and how many processes it is. */
	bool is_kept;
};

struct uses {
	struct use *at;
	size_t len, cap;
};

static json_t *series_of(struct op_stats *stats, const char *name)
{
	const struct op_stat_column *column = op_stats_find_column(stats, name);
	json_t *values = json_array();

	for (size_t i = 0; i < stats->profile->intervals.len; i++)
		json_array_append_new(values, json_null());
	OP_EACH (row, stats->rows) {
		struct op_stat_cell cell = op_stats_cell(stats, row, column);

		if (cell.type == OP_CELL_NUMBER)
			json_array_set_new(values, row->interval,
					   json_real(round(cell.number * 10) / 10));
	}
	return values;
}

static json_t *lanes_of(struct op_profile *profile)
{
	static const char *const names[] = { "memory_used_bytes",
					     "swap_used_bytes",
					     "read_bytes_per_second",
					     "written_bytes_per_second",
					     "disk_busy_percent",
					     "received_bytes_per_second",
					     "sent_bytes_per_second",
					     "cpu_pressure_percent",
					     "memory_pressure_percent",
					     "io_pressure_percent",
					     "run_queue",
					     "steal_percent" };
	OP_AUTO(op_stats_deinit) struct op_stats stats = { profile, .kind = OP_OF_MACHINE };
	json_t *lanes = json_object();

	op_stats_choose_columns(&stats, profile->query);
	op_stats_make_rows(&stats, NULL, false, 0);
	for (size_t i = 0; i < OP_LEN(names); i++) {
		OP_AUTO_FREE char *peak = op_format("peak_%s", names[i]);

		json_object_set_new(lanes, names[i],
				    json_pack("{so so}", "values", series_of(&stats, names[i]),
					      "peaks", series_of(&stats, peak)));
	}
	return lanes;
}

static json_t *happenings_of(const struct op_history *history)
{
	json_t *list = json_array();

	OP_EACH (happened, history->happenings) {
		OP_AUTO_FREE char *text = op_describe_happening(happened);

		json_array_append_new(list,
				      json_pack("{si so so}", "interval", happened->interval,
						"time", op_json_number(happened->wall_ns / OP_MS),
						"text", op_json_text(text)));
	}
	return list;
}

/* A process that the interval before did not have began this one at its lowest level. */
static struct uses uses_in(const struct op_history *history, size_t interval)
{
	const struct op_metrics *metrics = op_history_at(history, interval),
				*earlier = op_history_at(history, interval - 1);
	struct uses uses = { 0 };

	OP_EACH (subject, metrics->subjects) {
		if (subject->key.kind != OP_OF_PROCESS)
			continue;
		const struct op_value *values = op_values_of(metrics, subject),
				      *memory = &values[OP_PROCESS_RESIDENT];
		const struct op_subject *then = op_metrics_find(earlier, subject->key);
		uint64_t before = then ? op_values_of(earlier, then)[OP_PROCESS_RESIDENT].value
				       : memory->least;

		OP_PUSH(uses, { subject->key.number,
				{ [CPU] = values[OP_PROCESS_CPU].value / 1000,
				  [DELAY] = values[OP_PROCESS_RUN_DELAY].value,
				  [PEAK] = memory->most,
				  [READ] = values[OP_PROCESS_READ].value / 2,
				  [WRITTEN] = values[OP_PROCESS_WRITTEN].value / 2,
				  [GROWTH] = memory->most - OP_MIN(memory->most, before) },
				before,
				.count = values[OP_PROCESS_EXITS].value });
	}
	return uses;
}

static int most_first(const void *a, const void *b, void *figure)
{
	return OP_COMPARE(((const struct use *)b)->of[*(int *)figure],
			  ((const struct use *)a)->of[*(int *)figure]);
}

static void keep_leaders(struct uses *uses, size_t most)
{
	for (int figure = 0; figure < FIGURES && uses->len; figure++) {
		qsort_r(uses->at, uses->len, sizeof *uses->at, most_first, &figure);
		for (size_t i = 0; i < OP_MIN(uses->len, most) && uses->at[i].of[figure]; i++)
			uses->at[i].is_kept = true;
	}
}

/* The tables of the page, as they are being made. */
struct tables {
	const struct op_report *report;
	json_t *rows, *processes;
	struct op_string_table texts;
	uint32_t *
		numbers; /* The page's number plus one for each of the history's processes, or 0. */
};

static json_int_t number_process(struct tables *tables, uint32_t process)
{
	const struct op_process_info *info =
		&tables->report->profile->history.processes.at[process];

	if (tables->numbers[process])
		return tables->numbers[process] - 1;
	for (enum op_group_key key = OP_KEY_PROCESS; key < OP_PROCESS_KEYS; key++) {
		OP_AUTO_FREE char *name = op_group_of_process(info, key);

		op_json_table_add(tables->processes, op_group_keys[key],
				  op_string_table_index(&tables->texts, name));
	}
	op_json_table_add(tables->processes, "commandLine",
			  op_string_table_index(&tables->texts, tables->report->command_lines
									? info->command_line
									: ""));
	tables->numbers[process] =
		(uint32_t)json_array_size(json_object_get(tables->processes, "process"));
	return tables->numbers[process] - 1;
}

static void add_row(struct tables *tables, size_t interval, json_int_t process,
		    const struct use *use)
{
	static const char *const names[] = { "cpu", "delay", "peak", "read", "written" };

	op_json_table_add(tables->rows, "interval", op_json_number(interval));
	op_json_table_add(tables->rows, "process", json_integer(process));
	op_json_table_add(tables->rows, "before", op_json_number(use->before));
	op_json_table_add(tables->rows, "exits", op_json_number(use->count));
	for (size_t i = 0; i < OP_LEN(names); i++)
		op_json_table_add(tables->rows, names[i], op_json_number(use->of[i]));
}

static void add_interval(struct tables *tables, size_t interval)
{
	const struct op_history *history = &tables->report->profile->history;
	OP_AUTO_FREE struct uses uses = uses_in(history, interval);
	struct use others = { 0 };

	keep_leaders(&uses, OP_MAX(MOST_ROWS / FIGURES / history->intervals.len, 1));
	OP_EACH (use, uses) {
		if (use->is_kept) {
			add_row(tables, interval, number_process(tables, use->process), use);
			continue;
		}
		for (int figure = 0; figure < FIGURES; figure++)
			others.of[figure] += figure == PEAK ? 0 : use->of[figure];
		others.count += use->count;
	}
	if (others.of[CPU] || others.of[READ] || others.of[WRITTEN])
		add_row(tables, interval, -1, &others);
}

json_t *op_metrics_json(const struct op_report *report)
{
	const struct op_history *history = &report->profile->history;

	if (!history->measured_ns || !report->profile->intervals.len)
		return json_null();
	OP_AUTO_FREE uint32_t *numbers = op_alloc(history->processes.len, sizeof *numbers);
	struct tables tables = {
		report, op_json_table("interval process cpu delay peak before read written exits"),
		op_json_table("process command user unit container job commandLine"),
		.numbers = numbers
	};
	json_t *absences = json_array();

	for (size_t i = 0; i < history->intervals.len; i++)
		add_interval(&tables, i);
	OP_EACH (absence, history->absences)
		op_note_to_json(absences, *absence);
	return json_pack("{so so so so so so}", "lanes", lanes_of(report->profile), "happenings",
			 happenings_of(history), "absences", absences, "rows", tables.rows,
			 "processes", tables.processes, "texts",
			 op_string_table_finish(&tables.texts));
}
