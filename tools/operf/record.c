/* Records one job, from the first sample until its target ends or the user interrupts. */
#include "tools/operf/operf.h"

#include "libcli/watch.h"
#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <unistd.h>

#define TICK_NS (100 * OP_MS)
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
				  &(struct op_steered){ mark, hold, live }) &&
	       (job->pid <= 0 || op_proc_is_alive((uint32_t)job->pid))) {
		if (op_now_ns() - start_ns >= shown_ns + OP_SECOND - TICK_NS)
			show_progress(live, (shown_ns = op_now_ns() - start_ns) + TICK_NS);
	}
}

struct ending {
	const struct op_watch *paused_watch; /* NULL unless the command started paused. */
	/* The profile is off-CPU, so samples count microseconds while losses count records. */
	bool has_waits;
	bool has_only_resources;
};

static struct op_error *report_totals(void *context, struct op_counts *totals)
{
	const struct ending *ending = context;
	const struct op_watch *paused_watch = ending->paused_watch;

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
	fputs(STARTED, stderr);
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
	fputs(STARTED, stderr);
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
	setup.sampling.starts_held = job->starts_paused;
	setup.recording.session = &session;
	setup.recording.set = OP_CURRENT;
	setup.recording.notes = session.repairs = &op_to_stderr;
	setup.recording.verbose = job->verbose;
	setup.recording.command = job->command.len ? job->command.at[0] : NULL;
	OP_TRY(op_live_open(&setup.sampling, &setup.recording, 0, &live));
	op_setup_explain(&setup, &op_to_stderr);
	if (!job->command.len) {
		printf("operf: Press Ctl-c or 'kill -SIGINT %d' to stop profiling\n", getpid());
		fflush(stdout);
	}
	struct op_error *err = job->pid
				       ? begin_at_once(job, &session, live, watch, &has_moved)
				       : begin_with_command(job, &session, live, watch, &has_moved);

	if (!err) {
		wait_for_end(job, live, watch);
		fputs("\n", stderr);
		err = op_live_flush(
			live, OP_FLUSH_LAST, report_totals,
			&(struct ending){
				job->starts_paused ? watch : NULL,
				op_header_has_kind(&setup.recording.header, OP_EVENT_WAIT),
				op_is_resource(setup.recording.header.events[0].kind) });
		op_note_error(&op_to_stderr, op_session_settle(&session, has_moved));
		fputs("Profiling done.\n", stderr);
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
	struct op_error *err = record_watched(job, &watch);

	if (err && watch.status == OP_NOT_FOUND && is_verb_of_perf(job->command.at[0]))
		op_remedy(err, "there are no subcommands: operf COMMAND records, "
			       "and opreport and opannotate report");

	*status = watch.status;
	return err;
}
