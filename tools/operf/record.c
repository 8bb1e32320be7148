/* Records one job, from the first sample until its target ends or the user interrupts. */
#include "tools/operf/operf.h"

#include "libcli/watch.h"
#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/program.h"

#include <unistd.h>

#define TICK_NS (100 * OP_MS)
#define LEAST_COVERAGE 0.75
#define LEAST_MISSING 50 /* Fewer missing samples than this may be chance. */
#define STARTED "operf: Profiler started\n"

/*
 * Leaves the cursor at the start of the line, so that the command's output overwrites the progress.
 */
static void show_progress(const struct op_live *live, uint64_t elapsed_ns)
{
	if (isatty(STDERR_FILENO) && tcgetpgrp(STDERR_FILENO) == getpgrp())
		fprintf(stderr, "operf: %" PRIu64 " samples, %" PRIu64 " s\r",
			op_live_progress(live), elapsed_ns / OP_SECOND);
}

static struct op_error *mark(void *live, const char *text)
{
	return op_live_mark(live, text);
}

static void hold(void *live, bool is_paused)
{
	op_live_hold(live, is_paused);
}

static void wait_for_end(const struct job *job, struct op_live *live, struct op_watch *watch)
{
	uint64_t start_ns = op_now_ns(), shown_ns = 0, tick_ns = job->pid > 0 ? TICK_NS : OP_SECOND;

	while (op_watch_continues(watch, (int)(tick_ns / OP_MS),
				  &(struct op_steered){ mark, hold, live })) {
		if (!job->is_quiet && op_now_ns() - start_ns >= shown_ns + OP_SECOND - TICK_NS)
			show_progress(live, (shown_ns = op_now_ns() - start_ns) + TICK_NS);
	}
}

struct ending {
	const struct op_watch *paused_watch; /* NULL unless the command started paused. */
	/* The profile is off-CPU, so samples count microseconds while losses count records. */
	bool has_waits;
	bool has_only_resources;
	uint64_t samples; /* This is set from the totals. */
};

static struct op_error *report_totals(void *context, struct op_counts *totals)
{
	struct ending *ending = context;
	const struct op_watch *paused_watch = ending->paused_watch;

	ending->samples = totals->samples + totals->lost + totals->filtered;
	if (!totals->samples && !totals->lost && ending->has_only_resources)
		op_say(stderr, "operf: warning: nothing was seen for these events");
	else if (!totals->samples && !totals->lost &&
		 (!paused_watch || op_watch_was_resumed(paused_watch, "operf")))
		op_say(stderr, "operf: warning: no samples were taken. Nothing ran for long "
			       "enough; or the work was done by a set-user-ID program, by a child "
			       "that outlived the command, or by one that --pid's process had "
			       "started already. sudo operf --system-wide sees all of those");
	if (totals->lost && ending->has_waits)
		op_say(stderr,
		       "operf: warning: %" PRIu64
		       " records were lost; unless the disk is full, try a lower --frequency",
		       totals->lost);
	else if (totals->lost)
		op_say(stderr,
		       "operf: warning: %" PRIu64 " of %" PRIu64
		       " samples were lost; unless the disk is full, try a lower --frequency",
		       totals->lost, totals->lost + totals->samples);
	if (totals->throttled)
		op_say(stderr,
		       "operf: warning: the kernel throttled sampling %" PRIu64
		       " times; try a lower --frequency",
		       totals->throttled);
	return NULL;
}

/* Each new thread and process starts a whole period from its first sample, so a brief one gets
 * none. */
static void check_coverage(const struct op_setup *setup, const struct rusage *used,
			   uint64_t samples)
{
	const struct op_event *event = setup->events.at;
	double seconds = (event->user ? op_timeval_seconds(used->ru_utime) : 0) +
			 (event->kernel ? op_timeval_seconds(used->ru_stime) : 0);
	double due = seconds * (double)event->rate;

	/* How many cycles there were in a second is not known well enough. */
	if (setup->events.len > 1 || event->kind != OP_EVENT_CPU ||
	    (event->unit == OP_UNIT_CYCLES && !event->attr.freq) || !samples ||
	    (double)samples > LEAST_COVERAGE * due || due - (double)samples < LEAST_MISSING)
		return;
	op_say(stderr,
	       "operf: warning: the samples stand for only %.0f%% of the command's %.2f s of CPU "
	       "time. A thread or process that runs for "
	       "less than %.2g ms gets none; sudo operf --system-wide COMMAND sees those, and so "
	       "does a higher --frequency",
	       100 * (double)samples / due, seconds, 1000 / (double)event->rate);
}

static void say_what_next(const struct job *job, const struct op_header *header, uint64_t samples)
{
	OP_AUTO_FREE char *flag = op_format("--session-dir=%s", job->session_dir);
	OP_AUTO_FREE struct op_buffer command = { 0 };
	bool are_amounts = op_counts_amounts(header->events->kind) ||
			   op_header_has_kind(header, OP_EVENT_WAIT);
	OP_AUTO_FREE char *what = are_amounts ? op_strdup("The profile is")
					      : op_format("%" PRIu64 " sample%s", samples,
							  samples == 1 ? " is" : "s are");

	op_put_format(&command, "opreport %s", header->stack_depth ? "--tree -t 1" : "--symbols");
	if (strcmp(job->session_dir, OP_LOCAL_SESSION_DIR) != 0) {
		op_put(&command, " ", 1);
		op_put_shell_word(&command, flag);
	}
	fputs("Profiling done.\n", stderr);
	if (samples)
		op_say(stderr, "%s in %s. Next: %s", what, job->session_dir,
		       op_buffer_text(&command));
}

static void say_warnings(void *unused, const char *text)
{
	(void)unused;
	if (op_starts_with(text, "warning"))
		op_note(&op_to_stderr, "%s", text);
}

static struct op_error *open_session(const struct job *job, struct op_session *session)
{
	OP_TRY(op_session_create(session, job->session_dir));
	OP_TRY(op_session_lock(session));
	return op_session_share_with_invoker(session);
}

/*
 * Starts recording a command. Its exec enables the events, and the rings hold its first samples
 * until the recorder resumes.
 */
static struct op_error *begin_with_command(const struct job *job, struct op_session *session,
					   struct op_live *live, struct op_watch *watch,
					   bool *has_moved)
{
	fputs(job->is_quiet ? "" : STARTED, stderr);
	OP_TRY(op_watch_release(watch, job->command.at[0]));
	if (!job->append)
		OP_TRY(op_session_displace(session, has_moved));
	op_live_resume(live);
	return NULL;
}

/*
 * Starts recording a running process or the whole machine. If the job's command then cannot be run,
 * the earlier recordings are restored.
 */
static struct op_error *begin_at_once(const struct job *job, struct op_session *session,
				      struct op_live *live, struct op_watch *watch, bool *has_moved)
{
	if (!job->append)
		OP_TRY(op_session_displace(session, has_moved));
	op_live_resume(live);
	fputs(job->is_quiet ? "" : STARTED, stderr);
	struct op_error *err =
		job->command.len ? op_watch_release(watch, job->command.at[0]) : NULL;

	if (err && !job->append) {
		op_failed(op_live_pause(live));
		op_note_error(&op_to_stderr, op_session_restore(session, *has_moved));
	}
	return err;
}

static struct op_error *record_watched(const struct job *job, struct op_watch *watch)
{
	OP_AUTO(op_setup_deinit) struct op_setup setup = { 0 };
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	struct op_live *live;
	bool has_moved = false;

	OP_TRY(op_watch_begin(watch, &job->command));
	op_raise_limits();
	OP_TRY(op_setup_init(&setup, &job->settings, job->pid ? job->pid : watch->child));
	OP_TRY(open_session(job, &session));
	setup.sampling.from_exec = !job->pid;
	setup.sampling.pids = job->pids;
	setup.sampling.starts_held = job->starts_paused;
	setup.recording.session = &session;
	setup.recording.set = OP_CURRENT;
	setup.recording.notes = session.repairs = &op_to_stderr;
	setup.recording.verbose = job->verbose;
	setup.recording.command = job->command.len ? job->command.at[0] : NULL;
	OP_TRY(op_live_open(&setup.sampling, &setup.recording, 0, &live));
	op_setup_explain(&setup,
			 job->is_quiet ? &(struct op_notes){ say_warnings, NULL } : &op_to_stderr);
	if (!job->command.len && !job->duration_ns && !job->is_quiet) {
		printf("operf: Press Ctl-c or 'kill -SIGINT %d' to stop profiling\n", getpid());
		fflush(stdout);
	}
	struct op_error *err = job->pid
				       ? begin_at_once(job, &session, live, watch, &has_moved)
				       : begin_with_command(job, &session, live, watch, &has_moved);

	if (!err) {
		const struct op_header *header = &setup.recording.header;
		struct ending ending = { job->starts_paused ? watch : NULL,
					 op_header_has_kind(header, OP_EVENT_WAIT),
					 op_is_resource(header->events->kind), 0 };

		wait_for_end(job, live, watch);
		fputs(job->is_quiet ? "" : "\n", stderr);
		err = op_live_flush(live, OP_FLUSH_LAST, report_totals, &ending);
		op_note_error(&op_to_stderr, op_session_settle(&session, has_moved));
		if (!job->pid && !job->starts_paused)
			check_coverage(&setup, &watch->usage, ending.samples);
		if (!job->is_quiet)
			say_what_next(job, header, ending.samples);
	}
	op_failed(op_live_close(live));
	return err;
}

static bool is_verb_of_perf(const char *word)
{
	return !strcmp(word, "record") || !strcmp(word, "report") || !strcmp(word, "annotate");
}

struct op_error *record(const struct job *job, int *status)
{
	OP_AUTO(op_watch_end) struct op_watch watch = OP_WATCH_NONE;

	watch.processes = &job->pids;
	watch.duration_ns = job->duration_ns;
	watch.is_timer = job->pids.len;
	struct op_error *err = record_watched(job, &watch);

	if (err && watch.status == OP_NOT_FOUND && is_verb_of_perf(job->command.at[0]))
		op_remedy(err, "there are no subcommands: operf COMMAND records, "
			       "and opreport and opannotate report");

	*status = watch.status;
	return err;
}
