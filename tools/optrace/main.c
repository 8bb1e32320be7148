/* optrace: records what a program's threads wait for, in order, and sums it up. */
#include "tools/optrace/optrace.h"

#include "libcli/watch.h"
#include "libtrace/write/output.h"

#define DEFAULT_TOP 20
#define DEFAULT_SIZE (256 * OP_MIB)
#define LEAST_SIZE (256 * OP_KIB)

static const struct op_tool tool = {
	.name = "optrace",
	.synopsis = "[FLAG]... COMMAND [ARGUMENT]... | --pid=PIDS [COMMAND] | --report | --list",
	.examples = "  sudo optrace ./server --selftest && optrace --report\n"
		    "  sudo optrace --groups=lock --function=libc:malloc --pid=1234\n"
		    "  optrace --list --groups=io --since=1.5 --until=2\n"
		    "  optrace --report --format=html -o trace.html\n"
		    "  optrace --report --format=chrome -o trace.json      for Perfetto\n",
	.has_command = true,
};

struct flags {
	int report, list, paused, verbose;
	char **groups, **pid, **duration, **functions, **configs, **max_size, **stack_size;
	char **format, **threads, **since, **until, **top, **output_file, **set;
	struct op_place_args place;
};

struct given {
	const char *flag;
	bool is;
};

static struct op_error *refuse_any(const struct given *flags, const char *reason,
				   const char *remedy)
{
	for (; flags->flag; flags++)
		if (flags->is)
			return op_remedy(op_fail("%s %s", flags->flag, reason), "%s", remedy);
	return NULL;
}

static struct op_error *groups_of(char **values, unsigned *groups)
{
	OP_AUTO_LIST struct op_list words = { 0 };

	op_split_values(values, &words);
	return values ? parse_groups(&words, groups) : NULL;
}

static struct op_error *choose_events(const struct flags *flags, struct selection *selection)
{
	unsigned groups = UINT32_MAX;

	OP_TRY(groups_of(flags->groups, &groups));
	for (enum op_trace_group group = 0; group < OP_GROUP_COUNT; group++)
		select_group(selection, group, group >= OP_GROUP_FUNCTION || groups >> group & 1);
	for (char **path = flags->configs; path && *path; path++)
		OP_TRY(read_config(*path, selection));
	for (char **function = flags->functions; function && *function; function++)
		op_list_add(&selection->functions, *function);
	return NULL;
}

static struct op_error *run_recording(const struct flags *flags, struct job *job, int *status)
{
	const char *size = op_last_value(flags->max_size);

	if (!flags->pid && !job->command.len)
		return op_remedy(op_fail("there is nothing to do"),
				 "give one of a command, --pid=PID, --report and --list");
	OP_TRY(refuse_any((struct given[]){ { "--format", flags->format },
					    { "--thread", flags->threads },
					    { "--since", flags->since },
					    { "--until", flags->until },
					    { "--top", flags->top },
					    { "--session", flags->set },
					    { "--output-file", flags->output_file },
					    { 0 } },
			  "is for reading a trace",
			  "record first, into a --session-dir if you like; then give it with "
			  "--report or --list"));
	OP_TRY(op_cli_processes(flags->pid, &job->pids));
	OP_TRY(op_cli_duration(flags->duration, &job->duration_ns));
	job->pid = job->pids.len ? *job->pids.at : 0;
	if (flags->paused && job->pid)
		return op_remedy(op_fail("--paused needs a command, to call opscope_resume()"),
				 "leave it out");
	job->most_bytes = DEFAULT_SIZE;
	if (size && (!op_parse_size(size, &job->most_bytes) || job->most_bytes < LEAST_SIZE))
		return op_remedy(op_fail("--max-size does not take '%s'", size),
				 "give a size of 256K or more, such as 500M or 2G");
	job->stack_size = op_last_value(flags->stack_size);
	job->starts_paused = flags->paused;
	job->verbose = flags->verbose;
	OP_TRY(choose_events(flags, &job->selection));
	return record(job, status);
}

static void empty_output(const struct op_trace_output *output)
{
	op_cli_empty_output(output->file);
}

static struct op_error *run_reading(const struct flags *flags, const struct job *job,
				    struct op_trace_output *output)
{
	static const char *const formats[] = { "text", "json", "xml", "chrome", "html", NULL };
	unsigned format = OP_TRACE_AS_TEXT;

	if (flags->report && flags->list)
		return op_cli_conflict("--report", "--list");
	OP_TRY(refuse_any((struct given[]){ { "a command", job->command.len },
					    { "--pid", flags->pid },
					    { "--duration", flags->duration },
					    { "--function", flags->functions },
					    { "--config", flags->configs },
					    { "--max-size", flags->max_size },
					    { "--stack-size", flags->stack_size },
					    { "--paused", flags->paused },
					    { 0 } },
			  "is for recording",
			  "record first, and then run optrace --report or --list by itself; -d "
			  "names the directory, and --session=previous the trace before"));
	OP_TRY(groups_of(flags->groups, &output->filter.groups));
	op_split_values(flags->threads, &output->filter.threads);
	if (flags->format)
		OP_TRY(op_cli_choose("format", op_last_value(flags->format), formats, &format));
	if (flags->since)
		OP_TRY(op_trace_bound_parse("since", op_last_value(flags->since),
					    &output->filter.since));
	if (flags->until)
		OP_TRY(op_trace_bound_parse("until", op_last_value(flags->until),
					    &output->filter.until));
	if (flags->top)
		OP_TRY(op_cli_number("top", op_last_value(flags->top), 1, UINT32_MAX,
				     &output->top));
	output->format = format;
	output->filter.set = op_last_value(flags->set);
	output->session_dir = job->session_dir;
	output->file = op_last_value(flags->output_file);
	OP_TRY(op_cli_open_output(output->file));
	return flags->list && format < OP_TRACE_AS_CHROME ? op_write_trace_list(output)
							  : op_write_trace_report(output);
}

int main(int argc, char **argv)
{
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("groups", 'g', flags.groups, "LIST",
			 "of sched, lock, io, ipc, fault and user; default: all"),
		OP_ALIAS("group", POPT_ARG_ARGV, flags.groups),
		OP_VALUE("function", 'f', flags.functions, "IMAGE:SYMBOL",
			 "time its calls; may be repeated"),
		OP_VALUE("config", 'c', flags.configs, "FILE",
			 "turn groups and events on or off, from XML"),
		OP_VALUE("pid", 'p', flags.pid, "PIDS",
			 "trace running processes, until Ctrl-C or while a command runs"),
		OP_DURATION_OPTION(flags.duration),
		OP_SWITCH("paused", '\0', flags.paused, "wait for the command's opscope_resume()"),
		OP_VALUE("max-size", '\0', flags.max_size, "SIZE",
			 "end the trace at this size (256M)"),
		OP_VALUE("stack-size", '\0', flags.stack_size, "SIZE",
			 "how much stack to unwind a lock's callers from (8K)"),
		OP_VALUE("session-dir", 'd', flags.place.session_dir, "DIR",
			 "default: ./" OP_TRACE_SESSION_DIR),
		OP_SWITCH("verbose", 'V', flags.verbose, "list the probes and their filters"),
		OP_SWITCH("report", 'r', flags.report, "sum the trace up"),
		OP_SWITCH("list", 'l', flags.list, "print its events in order"),
		OP_VALUE("format", '\0', flags.format, "FORMAT",
			 "text, json, xml, html, or chrome for Perfetto"),
		OP_VALUE("thread", 't', flags.threads, "LIST", "only these threads, by ID or name"),
		OP_ALIAS("tid", POPT_ARG_ARGV, flags.threads),
		OP_VALUE("session", '\0', flags.set, "NAME",
			 "previous, for the trace before the last"),
		OP_VALUE("since", '\0', flags.since, "TIME",
			 "seconds from the start, mark:TEXT or a time of day"),
		OP_VALUE("until", '\0', flags.until, "TIME", "likewise"),
		OP_VALUE("top", '\0', flags.top, "N", "the rows of each table of text (20)"),
		OP_VALUE("output-file", 'o', flags.output_file, "FILE",
			 "write the report or list here"),
		POPT_TABLEEND
	};
	struct job job = { 0 };
	struct op_trace_output output = { stdout, .top = DEFAULT_TOP, .notes = &op_to_stderr,
					  .begin = empty_output };
	int status = 0;
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &job.command);

	if (!err && flags.place.session_dir)
		err = op_cli_own_session_dir(&flags.place, &job.session_dir);
	job.session_dir = job.session_dir ? job.session_dir : OP_TRACE_SESSION_DIR;
	if (!err)
		err = flags.report || flags.list ? run_reading(&flags, &job, &output)
						 : run_recording(&flags, &job, &status);
	op_list_deinit(&job.command);
	free(job.pids.at);
	op_list_deinit(&job.selection.functions);
	op_list_deinit(&output.filter.threads);
	op_cli_free_values(options);
	return op_watch_finish(&tool, err, status);
}
