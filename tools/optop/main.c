/* optop: the hottest applications and functions, now or window by window in the past. */
#include "tools/optop/optop.h"

#include "libpp/load/load.h"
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
		"  sudo optop --since=03:00       replay the night; the arrows step\n"
		"  optop --pid=1234\n"
		"  sudo optop -n 3 >top.txt       three snapshots\n",
};

struct flags {
	int batch;
	char **pid, **delay, **span, **count, **top, **sort, **filter, **group_by;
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

/* A plain live snapshot has no gauges, because scripts rely on its layout. */
static void print_snapshot(const struct job *job)
{
	struct snapshot *snapshot = snapshot_take(job);
	OP_AUTO_FREE char *title = snapshot_title(snapshot);
	OP_AUTO_LIST struct op_list gauges = { 0 };

	op_say(stdout, "%s", title);
	if (job->choice.is_grouped || job->steps.len)
		snapshot_gauges(snapshot, &gauges);
	OP_EACH (line, gauges)
		puts(*line);
	print_table(job, snapshot, false);
	print_table(job, snapshot, true);
	putchar('\n');
	fflush(stdout);
	snapshot_free(snapshot);
}

static struct op_error *print_snapshots(struct job *job)
{
	for (uint64_t done = 0;
	     (!job->count || done < job->count) && !job->feed.has_ended && !ferror(stdout);
	     done++) {
		if (job_wait(job, job->steps.len ? 0 : op_now_ns() + job->delay_ns, false))
			break;
		OP_TRY(job->steps.len ? NULL : feed_check(&job->feed));
		print_snapshot(job);
		if (job->steps.len && ++job->step == job->steps.len)
			break;
	}
	return NULL;
}

/* A step is a stored window, or with --span as many as fit in that. */
static struct op_error *open_replay(const struct flags *flags, struct job *job)
{
	OP_AUTO(op_profile_free_at) struct op_profile *profile = NULL;
	struct op_query query = job->args.query;

	if (flags->pid)
		return op_cli_conflict("--pid", "a replay");
	query.group =
		(struct op_grouping){ .has_timeline = true,
				      .interval_ns = flags->span ? OP_MAX(job->span_ns, OP_SECOND)
								 : OP_SECOND,
				      .samples = OP_SAMPLES_UNREAD };
	OP_TRY(op_profile_load(&query, &profile));
	OP_EACH (interval, profile->intervals)
		if (interval->span.until_wall_ns > interval->span.from_wall_ns + OP_SEAMLESS_NS)
			OP_PUSH(job->steps, interval->span);
	if (!job->steps.len)
		return op_remedy(op_fail("that period has nothing to replay"),
				 "opreport --sessions shows what is stored");
	if (!flags->group_by && profile->has_processes) {
		job->choice.is_grouped = true;
		job->choice.key = OP_KEY_PROCESS;
	}
	return feed_open_stored(&job->feed, query.origin.session_dir);
}

static bool is_replay(const struct job *job)
{
	const struct op_term *terms = job->args.query.select.spec.terms;

	return terms[OP_TAG_SINCE].text || terms[OP_TAG_UNTIL].text;
}

static struct op_error *choose_groups(const char *word, struct choice *choice)
{
	const char *words[OP_PROCESS_KEYS - OP_KEY_PROCESS + 2] = { "application" };
	unsigned chosen;

	memcpy(words + 1, op_group_keys + OP_KEY_PROCESS, sizeof words - 2 * sizeof *words);
	OP_TRY(op_cli_choose("group-by", word, words, &chosen));
	choice->is_grouped = chosen;
	choice->key = OP_KEY_PROCESS + chosen - 1;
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
	static const enum op_tag refused[] = { OP_TAG_SESSION, OP_TAG_SESSION_EXCLUDE,
					       OP_TAG_ARCHIVE };
	const struct op_term *terms = job->args.query.select.spec.terms;
	unsigned order = BY_SELF;

	OP_TRY(op_query_refuse_comparison(&job->args));
	for (size_t i = 0; i < OP_LEN(refused); i++)
		if (terms[refused[i]].text && !is_replay(job))
			return op_remedy(op_fail("optop shows the present, so it takes no %s",
						 terms[refused[i]].text),
					 "add --since to replay what is stored");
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
		OP_TRY(op_cli_choose("sort", op_last_value(flags->sort), order_names, &order));
	if (flags->group_by)
		OP_TRY(choose_groups(op_last_value(flags->group_by), &job->choice));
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
	struct op_error *err = signals < 0	? op_fail_errno("cannot wait for signals")
			       : is_replay(job) ? open_replay(flags, job)
						: feed_open(&job->feed, dir, pid);

	if (!err)
		err = has_screen ? run_screen(job) : print_snapshots(job);
	feed_close(&job->feed);
	return err;
}

int main(int argc, char **argv)
{
	struct job job = { .args = { .prefers_history = true, .is_quiet = true },
			   .feed = { .said = -1, .lifeline = -1 },
			   .delay_ns = 2 * OP_SECOND,
			   .span_ns = 5 * OP_SECOND,
			   .top = 15 };
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("pid", 'p', flags.pid, "PID", "sample only this process"),
		OP_VALUE("group-by", 'g', flags.group_by, "KEY",
			 "application, process, command, user, unit, container or job"),
		OP_VALUE("since", '\0', job.args.since, "TIME",
			 "replay the stored windows from this time"),
		OP_VALUE("until", '\0', job.args.until, "TIME", "and up to this time"),
		OP_VALUE("delay", 'd', flags.delay, "SECONDS", "between two updates (2)"),
		OP_ALIAS("interval", POPT_ARG_ARGV, flags.delay),
		OP_VALUE("span", '\0', flags.span, "SECONDS", "how far back each looks (5)"),
		OP_VALUE("count", 'n', flags.count, "N", "end after so many"),
		OP_VALUE("sort", 's', flags.sort, "KEY",
			 "self, total, name, image, memory or disk"),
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
	free(job.steps.at);
	return op_cli_finish(&tool, err);
}
