/* Records one trace, until its target ends, the user interrupts, or it is as large as it may be. */
#include "tools/optrace/optrace.h"

#include "libcli/setup.h"
#include "libcli/watch.h"
#include "libutil/file.h"

#include <unistd.h>

#define TICK_MS 50

struct run {
	const struct job *job;
	struct op_watch watch;
	struct op_tracing tracing;
	struct op_observer observer;
	struct op_list missing;
	struct op_setup setup;
	struct op_session session;
	struct op_live *live;
};

static void run_deinit(struct run *run)
{
	op_failed(op_live_close(run->live));
	op_session_close(&run->session);
	op_setup_deinit(&run->setup);
	op_probes_deinit(&run->tracing.probes);
	op_bpf_close(&run->tracing.bpf);
	op_notebook_close(&run->tracing.notebook);
	op_list_deinit(&run->missing);
	op_watch_end(&run->watch);
}

static struct op_error *mark(void *context, const char *text)
{
	const struct run *run = context;

	return op_live_is_sampling(run->live) ? op_live_mark(run->live, text) : NULL;
}

static void hold(void *context, bool is_paused)
{
	const struct run *run = context;

	if (op_live_is_sampling(run->live))
		op_live_hold(run->live, is_paused);
}

/* A command that outlasts the limit is still waited for. */
static struct op_error *wait_for_end(struct run *run)
{
	const struct job *job = run->job;
	struct op_error *err = NULL;

	while (op_watch_continues(&run->watch, TICK_MS, &(struct op_steered){ mark, hold, run })) {
		if (!op_live_is_sampling(run->live) ||
		    !__atomic_load_n(&run->tracing.is_full, __ATOMIC_RELAXED))
			continue;
		err = op_live_pause(run->live);
		if (job->pid)
			break;
	}
	return err ? err : op_live_pause(run->live);
}

static void tell_totals(const struct run *run)
{
	const struct op_tracing *tracing = &run->tracing;
	bool is_usual = !strcmp(run->job->session_dir, OP_TRACE_SESSION_DIR);

	if (run->job->starts_paused)
		op_watch_was_resumed(&run->watch, "optrace");
	if (tracing->lost)
		op_say(stderr,
		       "optrace: warning: %" PRIu64 " records were lost; trace fewer groups",
		       tracing->lost);
	if (tracing->is_full)
		op_say(stderr, "optrace: warning: the trace ended at its limit; raise --max-size, "
			       "or trace fewer groups");
	op_say(stderr, "optrace: %" PRIu64 " events; optrace%s%s --report sums them up",
	       tracing->events, is_usual ? "" : " -d ", is_usual ? "" : run->job->session_dir);
}

/* The header's one event says which kinds are on, and what was left out. */
static struct op_error *set_up(struct run *run, const char *description)
{
	const struct job *job = run->job;
	struct op_setup *setup = &run->setup;
	struct op_event_info *event = setup->recording.header.events;
	bool has_locks = op_tracing_has(&run->tracing, OP_TRACE_FUTEX);

	OP_TRY(op_setup_init_for_probes(setup, has_locks, job->stack_size,
					job->pid ? job->pid : run->watch.child));
	*event = (struct op_event_info){ OP_TRACE_EVENT, description, .kind = OP_EVENT_TRACE,
					 .user = true };
	for (size_t i = 0; i < OP_GROUP_COUNT; i++)
		event->unit_mask |= run->tracing.kinds[i];
	setup->recording.header.event_count = 1;
	setup->sampling.with_data = has_locks || run->tracing.kinds[OP_GROUP_FAULT];
	setup->recording.header.separate = setup->sampling.with_data ? OP_SEPARATE_DATA : 0;
	setup->sampling.probes = &run->tracing.probes;
	setup->sampling.from_exec = !job->pid;
	setup->sampling.pids = job->pids;
	setup->sampling.starts_held = job->starts_paused;
	setup->recording.session = &run->session;
	setup->recording.set = OP_CURRENT;
	setup->recording.window_ns = OP_SECOND;
	run->observer = op_tracing_observer(&run->tracing);
	setup->recording.observer = &run->observer;
	setup->recording.notebook = &run->tracing.notebook;
	setup->recording.notes = run->session.repairs = &op_to_stderr;
	OP_TRY(op_session_create(&run->session, job->session_dir));
	OP_TRY(op_session_lock(&run->session));
	return op_session_share_with_invoker(&run->session);
}

static struct op_error *trace(struct run *run, char **description)
{
	const struct job *job = run->job;

	run->tracing.most_bytes = job->most_bytes;
	run->watch.processes = &job->pids;
	run->watch.duration_ns = job->duration_ns;
	run->watch.is_timer = job->pid;
	OP_TRY(plan_probes(job, &run->tracing, &run->missing));
	OP_TRY(op_watch_begin(&run->watch, &job->command));
	op_raise_limits();
	OP_TRY(set_up(run, *description = op_list_join(&run->missing, ". Also, ")));
	OP_TRY(op_live_open(&run->setup.sampling, &run->setup.recording, 0, &run->live));
	OP_EACH (probe, run->tracing.probes)
		if (job->verbose)
			op_say(stderr, "optrace: probe %s%s%s", probe->name,
			       probe->filter ? " " : "", probe->filter ? probe->filter : "");
	OP_EACH (line, run->missing)
		op_say(stderr, "optrace: note: %s", *line);
	/* The last trace stays in place unless the command runs. */
	if (job->command.len)
		OP_TRY(op_watch_release(&run->watch, job->command.at[0]));
	bool has_moved;

	OP_TRY(op_session_displace(&run->session, &has_moved));
	op_live_resume(run->live);
	if (!job->command.len && !job->duration_ns)
		op_say(stderr, "optrace: Press Ctl-c or 'kill -SIGINT %d' to stop tracing",
		       getpid());
	struct op_error *err = wait_for_end(run);

	op_note_error(&op_to_stderr, op_session_settle(&run->session, has_moved));
	if (!err)
		tell_totals(run);
	return err;
}

struct op_error *record(const struct job *job, int *status)
{
	OP_AUTO_FREE char *description = NULL;
	OP_AUTO(run_deinit) struct run run = { job, OP_WATCH_NONE, .session = OP_SESSION_CLOSED };
	struct op_error *err = trace(&run, &description);

	*status = run.watch.status;
	return err;
}
