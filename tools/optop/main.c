/* optop: the hottest applications and functions, now. */
#include "tools/optop/optop.h"

#include "libutil/when.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const struct op_tool tool = {
	.name = "optop",
	.synopsis = "[FLAG]... [IMAGE | TAG:VALUE]...",
	.examples =
		"  sudo optop                     from the daemon, or else by its own sampling\n"
		"  optop --pid=1234\n"
		"  sudo optop -n 3 >top.txt       three snapshots\n",
};

struct flags {
	int batch;
	char **pid, **delay, **span, **count, **top, **sort, **filter;
};

int job_wait(const struct job *job, uint64_t until_ns, bool with_keys)
{
	struct pollfd waits[] = { { job->signals, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	struct signalfd_siginfo caught;
	uint64_t now_ns = op_now_ns();

	poll(waits, with_keys ? 2 : 1,
	     (int)((until_ns - OP_MIN(until_ns, now_ns) + OP_MS - 1) / OP_MS));
	if (waits[0].revents && read(job->signals, &caught, sizeof caught) == sizeof caught)
		return (int)caught.ssi_signo;
	return waits[1].revents & (POLLHUP | POLLERR | POLLNVAL) ? SIGHUP : 0;
}

static int catch_signals(bool has_screen)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP };
	sigset_t caught;

	sigemptyset(&caught);
	for (size_t i = 0; i < OP_LEN(numbers) - (has_screen ? 0 : 2); i++)
		sigaddset(&caught, numbers[i]);
	sigprocmask(SIG_BLOCK, &caught, NULL);
	return signalfd(-1, &caught, SFD_CLOEXEC);
}

static void print_table(const struct job *job, const struct snapshot *snapshot, bool of_symbols)
{
	OP_AUTO_FREE struct entries entries = snapshot_choose(
		of_symbols ? &snapshot->symbols : &snapshot->applications, &job->choice);
	OP_AUTO_FREE char *heading = entry_heading(snapshot, of_symbols);

	puts(heading);
	for (size_t i = 0; i < OP_MIN(entries.len, job->top); i++) {
		OP_AUTO_FREE char *line = entry_text(snapshot, &entries.at[i]);

		puts(line);
	}
}

static struct op_error *print_snapshots(struct job *job)
{
	for (uint64_t done = 0;
	     (!job->count || done < job->count) && !job->feed.has_ended && !ferror(stdout);
	     done++) {
		if (job_wait(job, op_now_ns() + job->delay_ns, false))
			break;
		OP_TRY(feed_check(&job->feed));
		struct snapshot *snapshot =
			snapshot_take(&job->args.query, job->feed.session_dir, job->span_ns);
		OP_AUTO_FREE char *title = snapshot_title(snapshot);

		op_say(stdout, "%s", title);
		print_table(job, snapshot, false);
		print_table(job, snapshot, true);
		putchar('\n');
		fflush(stdout);
		snapshot_free(snapshot);
	}
	return NULL;
}

static struct op_error *parse_seconds(const char *flag, char **values, uint64_t *span_ns)
{
	const char *text = op_last_value(values);

	if (!text || (op_parse_duration(text, OP_SECOND, span_ns) && *span_ns >= OP_SECOND / 2 &&
		      *span_ns <= OP_HOUR))
		return NULL;
	return op_remedy(op_fail("--%s does not take '%s'", flag, text),
			 "give 0.5 to 3600 seconds");
}

static struct op_error *interpret(const struct flags *flags, struct job *job)
{
	static const char *const orders[] = { "self", "total", "name", "image", NULL };
	static const enum op_tag refused[] = { OP_TAG_SESSION, OP_TAG_SESSION_EXCLUDE,
					       OP_TAG_ARCHIVE, OP_TAG_SINCE, OP_TAG_UNTIL };
	const struct op_term *terms = job->args.query.select.spec.terms;
	unsigned order = BY_SELF;

	OP_TRY(op_query_refuse_comparison(&job->args));
	for (size_t i = 0; i < OP_LEN(refused); i++)
		if (terms[refused[i]].text)
			return op_remedy(op_fail("optop shows the present, so it takes no %s",
						 terms[refused[i]].text),
					 "use opreport for what is stored");
	if (flags->pid && (job->args.place.session_dir || job->args.place.history))
		return op_cli_conflict("--pid",
				       job->args.place.history ? "--history" : "--session-dir");
	OP_TRY(parse_seconds("delay", flags->delay, &job->delay_ns));
	job->span_ns = OP_MAX(job->span_ns, job->delay_ns);
	OP_TRY(parse_seconds("span", flags->span, &job->span_ns));
	if (flags->count)
		OP_TRY(op_cli_number("count", op_last_value(flags->count), 1, UINT32_MAX,
				     &job->count));
	if (flags->top)
		OP_TRY(op_cli_number("top", op_last_value(flags->top), 1, UINT32_MAX, &job->top));
	if (flags->sort)
		OP_TRY(op_cli_choose("sort", op_last_value(flags->sort), orders, &order));
	job->choice.order = order;
	snprintf(job->choice.filter, sizeof job->choice.filter, "%s",
		 flags->filter ? op_last_value(flags->filter) : "");
	return NULL;
}

static struct op_error *run(const struct flags *flags, struct job *job, const struct op_list *words)
{
	bool has_screen = !flags->batch && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
			  !op_same_text(getenv("TERM"), "dumb");
	const char *dir = NULL;
	int pid = 0;

	OP_TRY(op_query_make(&job->args, words));
	OP_TRY(interpret(flags, job));
	OP_TRY(op_cli_session_dir(&job->args.place, &dir));
	if (flags->pid)
		OP_TRY(op_cli_process(op_last_value(flags->pid), &pid));
	OP_AUTO_CLOSE int signals = job->signals = catch_signals(has_screen);
	struct op_error *err = signals < 0 ? op_fail_errno("cannot wait for signals")
					   : feed_open(&job->feed, dir, pid);

	if (!err)
		err = has_screen ? run_screen(job) : print_snapshots(job);
	feed_close(&job->feed);
	return err;
}

int main(int argc, char **argv)
{
	struct job job = { .args.is_quiet = true,
			   .feed = { .said = -1, .lifeline = -1 },
			   .delay_ns = 2 * OP_SECOND,
			   .span_ns = 5 * OP_SECOND,
			   .top = 15 };
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("pid", 'p', flags.pid, "PID", "sample only this process"),
		OP_VALUE("delay", 'd', flags.delay, "SECONDS", "between two updates (2)"),
		OP_ALIAS("interval", POPT_ARG_ARGV, flags.delay),
		OP_VALUE("span", '\0', flags.span, "SECONDS", "how far back each looks (5)"),
		OP_VALUE("count", 'n', flags.count, "N", "end after so many"),
		OP_VALUE("sort", 's', flags.sort, "KEY", "self, total, name or image"),
		OP_VALUE("filter", '\0', flags.filter, "TEXT",
			 "only the rows that have this in a name"),
		OP_SWITCH("batch", 'b', flags.batch, "print snapshots, even to a terminal"),
		OP_VALUE("top", '\0', flags.top, "N", "the rows of each table of a snapshot (15)"),
		OP_PLACE_OPTIONS(job.args.place, "that of a running daemon"),
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err)
		err = run(&flags, &job, &words);
	op_cli_free_values(options);
	op_query_args_deinit(&job.args);
	free(job.choice.program);
	return op_cli_finish(&tool, err);
}
