/* From ocount's command line to a job. */
#include "tools/ocount/ocount.h"

#include "libformat/export/counts_export.h"
#include "libformat/html/counts_html.h"
#include "libformat/text/counts_text.h"
#include "libutil/file.h"
#include "libutil/program.h"
#include "libutil/when.h"

#include <strings.h>
#include <unistd.h>

#define INTERVAL_STEP_NS (100 * OP_MS)
#define PAGE_INTERVAL_NS (200 * OP_MS)

const struct op_tool ocount_tool = {
	.name = "ocount",
	.synopsis = "[FLAG]... COMMAND [ARGUMENT]... | -s | -C CPUS | -p PIDS | -r TIDS",
	.examples = "  ocount -e '{cycles,instructions},page-faults' ./server --selftest\n"
		    "  ocount --metrics make -j8\n"
		    "  sudo ocount -s --utilization -i 1000      each second, until Ctrl-C\n",
	.has_command = true,
};

struct flags {
	int system_wide, by_cpu, by_core, by_socket, by_thread, by_mode, utilization, brief, paused,
		verbose;
	char **cpus, **processes, **threads, **events, **metrics, **tables;
	char **duration, **interval, **mode, **format, **output_file;
};

static struct op_error *parse_tasks(const char *flag, char **values, struct job *job,
				    bool are_threads)
{
	OP_AUTO_LIST struct op_list words = { 0 };
	__typeof__(job->threads) *tasks = are_threads ? &job->threads : &job->processes;
	uint64_t id;

	op_split_ids(values, &words);
	OP_EACH (word, words) {
		OP_TRY(op_cli_number(flag, *word, 1, INT32_MAX, &id));
		OP_PUSH(*tasks, (int)id);
	}
	OP_AUTO_FREE char *joined = op_list_join(&words, ",");

	if (values)
		job->target = op_format("%s %s", are_threads ? "threads" : "processes", joined);
	return NULL;
}

static struct op_error *parse_cpus(char **values, struct job *job)
{
	OP_AUTO_FREE char *list = op_join_values(values);
	OP_AUTO_FREE struct op_cpus online = { 0 };
	OP_AUTO_FREE struct op_cpus wanted = { 0 };

	op_cpus_online(&online);
	if (list && !op_cpus_parse(list, &wanted))
		return op_remedy(op_fail("--cpu-list does not take '%s'", list),
				 "give a list such as 0,2-3");
	OP_EACH (cpu, wanted)
		if (!op_cpus_have(&online, *cpu))
			return op_remedy(op_fail("CPU %u is not online", *cpu),
					 "lscpu lists those that are");
	OP_EACH (cpu, online)
		if (!list || op_cpus_have(&wanted, *cpu))
			OP_PUSH(job->cpus, *cpu);
	job->target = list ? op_format("CPU%s %s", job->cpus.len > 1 ? "s" : "", list)
			   : op_strdup("the whole system");
	return NULL;
}

static struct op_error *choose_target(const struct flags *flags, struct job *job)
{
	int others = flags->system_wide + !!flags->cpus + !!flags->processes + !!flags->threads;
	bool by_cpu = flags->system_wide || flags->cpus;

	if (others > 1 || (!others && !job->command.len))
		return op_remedy(op_fail(others ? "there is more than one thing to count"
						: "there is nothing to count"),
				 "give one of a command, --system-wide, --cpu-list, --process-list "
				 "and --thread-list");
	OP_TRY(parse_tasks("process-list", flags->processes, job, false));
	OP_TRY(parse_tasks("thread-list", flags->threads, job, true));
	if (!others)
		job->target = op_program_path(job->command.at[0]);
	return by_cpu ? parse_cpus(flags->cpus, job) : NULL;
}

static struct op_error *choose_rows(const struct flags *flags, struct job *job)
{
	const struct {
		int is_given;
		const char *flag;
	} choices[] = { [BY_CPU] = { flags->by_cpu, "--separate-cpu" },
			[BY_CORE] = { flags->by_core, "--per-core" },
			[BY_SOCKET] = { flags->by_socket, "--per-socket" },
			[BY_THREAD] = { flags->by_thread, "--separate-thread" } };

	for (enum rows rows = BY_CPU; rows <= BY_THREAD; rows++) {
		if (choices[rows].is_given && job->rows)
			return op_cli_conflict(choices[job->rows].flag, choices[rows].flag);
		job->rows = choices[rows].is_given ? rows : job->rows;
	}
	if (job->rows == BY_THREAD && !job->processes.len && !job->threads.len)
		return op_remedy(op_fail("--separate-thread is for running tasks"),
				 "add --process-list or --thread-list");
	if (!job->cpus.len && (flags->utilization || (job->rows && job->rows != BY_THREAD)))
		return op_remedy(op_fail("%s is for CPUs", flags->utilization
								   ? "--utilization"
								   : choices[job->rows].flag),
				 "add --system-wide or --cpu-list; a command may follow");
	return NULL;
}

static struct op_error *parse_interval(const char *text, struct job *job)
{
	OP_AUTO_FREE char *length = op_strdup(text);
	char *count = strchr(length, ':');

	if (count)
		*count++ = '\0';
	if (!op_parse_duration(length, OP_MS, &job->interval_ns) || !job->interval_ns ||
	    job->interval_ns > 24 * OP_DAY ||
	    (count && (!op_parse_u64(count, &job->most_intervals) || !job->most_intervals)))
		return op_remedy(
			op_fail("--time-interval does not take '%s'", text),
			"give milliseconds and, after a colon, how many intervals: 500 or 1000:10");
	job->interval_ns = OP_MAX((job->interval_ns + INTERVAL_STEP_NS / 2) / INTERVAL_STEP_NS, 1) *
			   INTERVAL_STEP_NS;
	return NULL;
}

static struct op_error *parse_mode(const char *text, struct job *job)
{
	static const char *const modes[] = { "count", "occurrence", "threshold", NULL };
	OP_AUTO_FREE char *word = op_strdup(text);
	char *limit = strpbrk(word, ":=");
	unsigned showing;

	if (limit)
		*limit++ = '\0';
	if (op_failed(op_cli_choose("mode", word, modes, &showing)) ||
	    (showing == THRESHOLD) != !!limit || (limit && !op_parse_u64(limit, &job->threshold)))
		return op_remedy(op_fail("--mode does not take '%s'", text),
				 "give count, occurrence or threshold:N");
	job->showing = showing;
	return job->interval_ns
		       ? NULL
		       : op_remedy(op_fail("--mode is for intervals"), "add --time-interval");
}

static struct op_error *interpret(const struct flags *flags, struct job *job)
{
	static const char *const formats[] = { "text", "csv", "json", "xml", "html", NULL };
	static const struct op_count_style *const styles[] = { &op_text_counts, &op_csv_counts,
							       &op_json_counts, &op_xml_counts,
							       &op_html_counts };
	unsigned format = 0;

	OP_TRY(choose_target(flags, job));
	OP_TRY(choose_rows(flags, job));
	OP_TRY(op_cli_duration(flags->duration, &job->duration_ns));
	if (flags->interval)
		OP_TRY(parse_interval(op_last_value(flags->interval), job));
	if (flags->mode)
		OP_TRY(parse_mode(op_last_value(flags->mode), job));
	if (flags->format)
		OP_TRY(op_cli_choose("format", op_last_value(flags->format), formats, &format));
	bool is_page = styles[format] == &op_html_counts;

	if (flags->brief && styles[format] != &op_text_counts)
		return op_cli_conflict("--brief-format", "another --format");
	if (is_page && flags->mode)
		return op_cli_conflict("--mode", "--format=html");
	if (is_page && !flags->output_file && (job->command.len || isatty(STDOUT_FILENO)))
		return op_remedy(op_fail("--format=html needs a file of its own"),
				 "add -f counts.html");
	if (is_page && !job->interval_ns)
		job->interval_ns = PAGE_INTERVAL_NS;
	if (flags->paused && (!job->command.len || job->processes.len || job->threads.len))
		return op_remedy(op_fail("--paused needs a command, to call opscope_resume()"),
				 "leave it out");
	for (char **list = flags->events; list && *list; list++)
		op_list_add(&job->events, *list);
	for (char **path = flags->tables; path && *path; path++)
		op_list_add(&job->tables, *path);
	op_split_values(flags->metrics, &job->metrics);
	job->style = flags->brief ? &op_brief_counts : styles[format];
	job->output_file = op_strdup(op_last_value(flags->output_file));
	job->splits_modes = flags->by_mode;
	job->with_utilization = flags->utilization || (is_page && job->cpus.len);
	job->starts_paused = flags->paused;
	job->verbose = flags->verbose;
	return NULL;
}

struct op_error *job_parse(struct job *job, int argc, char **argv)
{
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_SWITCH("system-wide", 's', flags.system_wide, "count every CPU; needs root"),
		OP_VALUE("cpu-list", 'C', flags.cpus, "LIST",
			 "count these CPUs, such as 0,2-3; needs root"),
		OP_VALUE("process-list", 'p', flags.processes, "PIDS",
			 "count these processes and their new children"),
		OP_ALIAS("pid", POPT_ARG_ARGV, flags.processes),
		OP_VALUE("thread-list", 'r', flags.threads, "TIDS", "count just these threads"),
		OP_DURATION_OPTION(flags.duration),
		OP_VALUE("events", 'e', flags.events, "LIST",
			 "NAME[:MASK[:KERNEL[:USER]]], with groups as {a,b}"),
		OP_ALIAS("event", POPT_ARG_ARGV, flags.events),
		OP_VALUE("metrics", '\0', flags.metrics, "[=LIST]",
			 "compute these, or all; ophelp --metrics lists them"),
		OP_VALUE("metrics-file", '\0', flags.tables, "FILE",
			 "a table of your own formulas"),
		OP_SWITCH("utilization", '\0', flags.utilization,
			  "how busy each core and hardware thread was"),
		OP_ALIAS("utilisation", POPT_ARG_NONE, flags.utilization),
		OP_SWITCH("separate-cpu", 'c', flags.by_cpu, "a row for each CPU"),
		OP_SWITCH("per-core", '\0', flags.by_core, "a row for each core"),
		OP_SWITCH("per-socket", '\0', flags.by_socket, "a row for each socket"),
		OP_SWITCH("separate-thread", 't', flags.by_thread, "a row for each thread"),
		OP_SWITCH("separate-kernel", '\0', flags.by_mode,
			  "count user and kernel code apart"),
		OP_VALUE("time-interval", 'i', flags.interval, "MS[:N]",
			 "print each interval; stop after N"),
		OP_VALUE("mode", '\0', flags.mode, "MODE",
			 "for intervals: count, occurrence or threshold:N"),
		OP_SWITCH("paused", '\0', flags.paused, "wait for the command's opscope_resume()"),
		OP_VALUE("format", '\0', flags.format, "FORMAT", "text, csv, json, xml or html"),
		OP_SWITCH("brief-format", 'b', flags.brief,
			  "OProfile's lines of EVENT,COUNT,PERCENT"),
		OP_VALUE("output-file", 'f', flags.output_file, "FILE",
			 "write here, apart from the command's output"),
		{ NULL, 'o', POPT_ARG_ARGV | POPT_ARGFLAG_DOC_HIDDEN, &flags.output_file, 0, NULL,
		  NULL },
		OP_SWITCH("verbose", 'V', flags.verbose, "say how each event is encoded"),
		POPT_TABLEEND
	};

	OP_AUTO_FREE char **words = op_memdup(argv, (size_t)argc * sizeof *argv);

	op_cli_default_value(argc, words, "--metrics", "--metrics=*");
	struct op_error *err = op_cli_parse(&ocount_tool, argc, words, options, &job->command);

	for (size_t i = 0; i < job->command.len; i++) { /* the command may have a --metrics too */
		free(job->command.at[i]);
		job->command.at[i] = op_strdup(argv[(size_t)argc - job->command.len + i]);
	}
	if (!err)
		err = interpret(&flags, job);
	op_cli_free_values(options);
	return err;
}

void job_deinit(struct job *job)
{
	op_list_deinit(&job->command);
	op_list_deinit(&job->events);
	op_list_deinit(&job->metrics);
	op_list_deinit(&job->tables);
	free(job->cpus.at);
	free(job->processes.at);
	free(job->threads.at);
	free(job->target);
	free(job->output_file);
}
