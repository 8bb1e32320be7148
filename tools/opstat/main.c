/* opstat: what the machine was short of, and who used it. */
#include "libcli/query.h"
#include "libformat/export/stats_export.h"
#include "libformat/text/stats_text.h"
#include "libpp/load/load.h"
#include "libpp/views/caveats.h"
#include "libutil/terminal.h"
#include "libutil/when.h"

#include <strings.h>

#define TEXT_ROWS 20 /* How many processes or cgroups text shows, unless the user chooses. */
#define TEXT_ROWS_IN_AN_INTERVAL 5

static const struct op_tool tool = {
	.name = "opstat",
	.synopsis = "[FLAG]... [TAG:VALUE]...\n"
		    "Tags: process command user unit container job cgroup cpu\n"
		    "      session archive since until; with --from, host label",
	.examples = "  opstat --since=02:00 --until=04:00         the machine, row by row\n"
		    "  opstat --since=03:00 --until=+10m --by=job  who used the CPU\n"
		    "  opstat --since=1d --by=process --sort=peak  who held the most memory\n"
		    "  opstat --since=1d --interval=1h unit:nginx --by=unit\n"
		    "  opstat --from=URL --since=1h --sort=p:io    the fleet's hosts, ranked\n",
};

struct flags {
	char **by, **interval, **sort, **top, **format, **output_file;
	int reverse, peak, exact, no_header, no_command_lines;
};

enum format { TEXT, CSV, JSON };

struct request {
	struct op_query_args args;
	struct op_stats stats;
	enum format format;
	const struct op_stat_column *order;
	uint64_t top;
};

static struct op_error *choose_hosts(const struct flags *flags, struct request *request)
{
	struct op_grouping *by = &request->args.query.group;

	if (flags->by && strcasecmp(op_last_value(flags->by), "host") != 0 &&
	    strcasecmp(op_last_value(flags->by), "machine") != 0)
		return op_remedy(op_fail("a fleet has only the metrics of whole hosts"),
				 "leave --by out; opreport --from --group-by=unit or job shows who "
				 "used the CPU");
	*by = (struct op_grouping){ .hosts_apart = true,
				    .metrics = 1U << OP_OF_MACHINE,
				    .samples = OP_SAMPLES_UNREAD };
	return NULL;
}

static struct op_error *choose_table(const struct flags *flags, struct request *request)
{
	/* The kinds of subject come first, and then the keys that follow OP_KEY_PROCESS. */
	static const char *const tables[] = { "machine",    "cpu",    "disk",	   "net",
					      "filesystem", "cgroup", "process",   "command",
					      "user",	    "unit",   "container", "job",
					      NULL };
	struct op_query *query = &request->args.query;
	const struct op_term *terms = query->select.spec.terms;
	unsigned table = op_spec_process_term(&query->select.spec) || terms[OP_TAG_TGID].text
				 ? OP_OF_PROCESS
			 : terms[OP_TAG_CGROUP].text ? OP_OF_CGROUP
			 : terms[OP_TAG_CPU].text    ? OP_OF_CPU
						     : OP_OF_MACHINE;

	if (flags->by)
		OP_TRY(op_cli_choose("by", op_last_value(flags->by), tables, &table));
	request->stats.kind = OP_MIN(table, OP_OF_PROCESS);
	query->group.joins_processes = table > OP_OF_PROCESS;
	query->group.key =
		table < OP_OF_PROCESS ? OP_KEY_CGROUP : OP_KEY_PROCESS + table - OP_OF_PROCESS;
	query->group.metrics =
		1U << request->stats.kind | 1U << OP_OF_HAPPENING | 1U << OP_OF_ABSENCE;
	query->group.samples = OP_SAMPLES_UNREAD;
	query->group.folding = flags->exact ? OP_FOLD_NEVER : OP_FOLD_IF_LONG;
	return NULL;
}

static bool applies(enum op_tag tag, enum op_subject_kind kind)
{
	if (tag == OP_TAG_CPU)
		return kind == OP_OF_CPU;
	if (tag == OP_TAG_CGROUP || tag == OP_TAG_UNIT)
		return kind == OP_OF_CGROUP || kind == OP_OF_PROCESS;
	return kind == OP_OF_PROCESS &&
	       (tag == OP_TAG_TGID || (tag >= OP_TAG_PROCESS && tag <= OP_TAG_JOB));
}

static struct op_error *check_terms(const struct request *request)
{
	const struct op_term *terms = request->args.query.select.spec.terms;

	for (enum op_tag tag = 0; tag < OP_TAG_SESSION; tag++)
		if (terms[tag].text &&
		    !(request->args.from ? tag == OP_TAG_HOST || tag == OP_TAG_LABEL
					 : applies(tag, request->stats.kind)))
			return op_remedy(
				op_fail("'%s' selects nothing in this table", terms[tag].text),
				"select %s, and give times with --since and --until",
				request->args.from ? "hosts by host: or label:"
						   : "processes by process:, command:, user:, "
						     "unit:, container: or job:");
	if (terms[OP_TAG_ARCHIVE].values.len > 1)
		return op_remedy(op_fail("the metrics of several archives cannot be added up"),
				 "give one archive at a time");
	return request->args.compares ? op_remedy(op_fail("opstat cannot compare two periods"),
						  "run it once for each")
				      : NULL;
}

static struct op_error *choose_interval(const struct flags *flags, struct request *request)
{
	struct op_grouping *by = &request->args.query.group;
	const char *text = op_last_value(flags->interval);

	by->has_timeline = text || (request->stats.kind == OP_OF_MACHINE && !by->hosts_apart);
	if (!text || op_same_text(text, "auto") ||
	    (op_parse_duration(text, OP_SECOND, &by->interval_ns) && by->interval_ns >= OP_SECOND))
		return NULL;
	return op_remedy(op_fail("--interval does not take '%s'", text),
			 "give the length of a row, such as 10s, 5m or 1h; or auto");
}

static struct op_error *choose_order(const struct flags *flags, struct request *request)
{
	OP_AUTO_FREE char *word = op_strdup(op_last_value(flags->sort));
	OP_AUTO_LIST struct op_list titles = { 0 };

	if (!word || (request->order = op_stats_find_column(&request->stats, op_trim(word))))
		return NULL;
	OP_EACH (column, request->stats.columns)
		if (column->is_peak ? column->peak_title : column->title)
			op_list_add(&titles, column->is_peak ? column->peak_title : column->title);
	OP_AUTO_FREE char *list = op_list_join(&titles, ", ");

	return op_remedy(op_fail("this table has no column '%s' to sort by", word),
			 "give one of: %s; or a name from --format=csv", list);
}

static struct op_error *interpret(const struct flags *flags, struct request *request,
				  const struct op_list *words)
{
	static const char *const formats[] = { "text", "csv", "json", NULL };
	struct op_query *query = &request->args.query;
	unsigned format = TEXT;

	OP_TRY(op_query_make(&request->args, words));
	if (flags->format)
		OP_TRY(op_cli_choose("format", op_last_value(flags->format), formats, &format));
	request->format = format;
	OP_TRY(request->args.from ? choose_hosts(flags, request) : choose_table(flags, request));
	OP_TRY(check_terms(request));
	OP_TRY(choose_interval(flags, request));
	request->stats.command_lines = !flags->no_command_lines;
	op_stats_choose_columns(&request->stats, query);
	if (format == TEXT && (request->stats.kind >= OP_OF_CGROUP || query->group.hosts_apart))
		request->top = query->group.has_timeline ? TEXT_ROWS_IN_AN_INTERVAL : TEXT_ROWS;
	if (flags->top)
		OP_TRY(op_cli_number("top", op_last_value(flags->top), 0, UINT32_MAX,
				     &request->top));
	return choose_order(flags, request);
}

static struct op_error *explain_no_rows(const struct request *request)
{
	const struct op_spec *spec = &request->args.query.select.spec;

	for (enum op_tag tag = 0; tag < OP_TAG_SESSION; tag++)
		if (spec->terms[tag].text)
			return op_remedy(op_fail("nothing in that period matches '%s'",
						 spec->terms[tag].text),
					 "leave the terms out, to see what there is%s",
					 tag == OP_TAG_PROCESS || tag == OP_TAG_TGID
						 ? "; a short or light process may be in a pool, "
						   "which has no PID"
						 : "");
	return NULL;
}

static struct op_error *run(const struct flags *flags, struct request *request)
{
	static void (*const writers[])(const struct op_stat_report *) = { op_write_stats_text,
									  op_write_stats_csv,
									  op_write_stats_json };
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	struct op_stats *stats = &request->stats;

	OP_TRY(op_profile_load(&request->args.query, &profile));
	stats->profile = profile;
	op_stats_make_rows(stats, request->order, flags->reverse, request->top);
	OP_TRY(stats->rows.len ? NULL : explain_no_rows(request));
	OP_TRY(op_cli_redirect(op_last_value(flags->output_file)));
	writers[request->format](
		&(struct op_stat_report){ stats, stdout, flags->no_header, flags->peak,
					  stats->kind != OP_OF_MACHINE || request->args.from ||
						  !(request->order || flags->reverse),
					  op_terminal_width(stdout) });
	fflush(stdout);
	op_stats_explain(stats, &op_to_stderr);
	if (stats->rows_left_out && !flags->top)
		op_note(&op_to_stderr, "note: %zu more rows are left out; --top=0 shows all",
			stats->rows_left_out);
	OP_EACH (line, profile->damage)
		op_note(&op_to_stderr, "warning: %s", *line);
	return op_profile_check_whole(profile);
}

int main(int argc, char **argv)
{
	struct request request = { 0 };
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("by", 'b', flags.by, "KEY",
			 "process, command, user, unit, container, job, cpu, disk, net, filesystem "
			 "or cgroup"),
		OP_ALIAS("group-by", POPT_ARG_ARGV, flags.by),
		OP_VALUE("since", '\0', request.args.since, "TIME",
			 "from 03:00, 'yesterday 03:00', 10m, mark:TEXT..."),
		OP_VALUE("until", '\0', request.args.until, "TIME", "and up to this time"),
		OP_VALUE("interval", 'i', flags.interval, "TIME",
			 "give rows for each interval of this length, or auto"),
		OP_SWITCH("peak", 'p', flags.peak, "show the highest figures, and not the means"),
		OP_VALUE("sort", 's', flags.sort, "COLUMN", "sort by this column"),
		OP_SWITCH("reverse-sort", 'r', flags.reverse, "reverse the order"),
		OP_VALUE("top", '\0', flags.top, "N", "show only so many rows; 0 shows all"),
		OP_SWITCH("exact", '\0', flags.exact,
			  "read a long period in full, and not from roll-ups"),
		OP_SWITCH("no-command-lines", '\0', flags.no_command_lines,
			  "leave the processes' arguments out"),
		OP_VALUE("format", '\0', flags.format, "FORMAT", "text, csv or json"),
		OP_VALUE("output-file", 'o', flags.output_file, "FILE", "write the table here"),
		OP_SWITCH("no-header", 'n', flags.no_header, "leave the headings out"),
		OP_PLACE_OPTIONS(request.args.place, "the service's, or else as for opreport"),
		OP_FROM_OPTION(request.args),
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	request.args.prefers_history = request.args.takes_fleet = true;
	if (!err)
		err = interpret(&flags, &request, &words);
	if (!err)
		err = run(&flags, &request);
	op_cli_free_values(options);
	op_stats_deinit(&request.stats);
	op_query_args_deinit(&request.args);
	return op_cli_finish(&tool, err);
}
