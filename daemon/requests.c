/* Answers the requests that opctl and the report tools send over the control socket. */
#include "daemon/daemon.h"

#include "libutil/clock.h"

#include <signal.h>
#include <unistd.h>

#define MOST_QUEUED_CALLS 256
#define FLUSH_CHECK_NS (20 * OP_MS)

/* A request to save or reset the current set. */
struct change {
	struct daemon *daemon;
	const char *name; /* The name to save it under, or NULL for a reset. */
	bool is_done;	  /* The set has been renamed or removed. */
};

static struct op_error *change_set(void *context, struct op_counts *totals)
{
	struct change *change = context;
	const struct op_session *session = &change->daemon->session;
	bool has_samples = true;

	op_keeper_hold(session->keeper);
	repairs_begin_removals(&change->daemon->repairs);
	struct op_error *err = change->name ? op_session_save(session, change->name, &has_samples)
					    : op_session_remove_set(session, OP_CURRENT);

	repairs_end_removals(&change->daemon->repairs);
	op_keeper_release(session->keeper);
	change->is_done = !err && has_samples;
	if (change->is_done)
		*totals = (struct op_counts){ 0 };
	return err;
}

/*
 * A full disk keeps the last window from being written, or the segment from being sealed. The set
 * can still be renamed or removed, and then the request has succeeded. The reply's first line says
 * whether a set was saved, and any other line is a warning.
 */
static struct op_error *save_or_reset(struct daemon *daemon, const char *name, char **reply)
{
	struct change change = { daemon, name, false };

	if (name)
		OP_TRY(op_session_check_new_name(&daemon->session, name));
	struct op_error *err =
		op_live_flush(daemon->shift->live, OP_FLUSH_SEGMENT, change_set, &change);

	if (!change.is_done)
		return err;
	if (name)
		*reply = err ? op_format("saved\nthe saved session may lack the latest samples: %s",
					 err->message)
			     : op_strdup("saved");
	op_error_free(err);
	return NULL;
}

static struct op_error *start(struct daemon *daemon)
{
	if (op_live_is_sampling(daemon->shift->live))
		return op_remedy(
			op_fail("the profiler is already running in %s", daemon->session.path),
			"opctl --stop pauses it, and opctl --shutdown ends it; another "
			"--session-dir runs a second one");
	op_live_resume(daemon->shift->live);
	return NULL;
}

static struct op_error *reload(struct daemon *daemon, char **reply)
{
	bool has_changed;

	OP_TRY(daemon_reload(daemon, &has_changed));
	*reply = op_strdup(has_changed ? "Settings reloaded." : "The settings have not changed.");
	return NULL;
}

/* Runs on the controller's thread. */
static struct op_error *answer(void *context, const char *request, bool privileged, char **reply)
{
	struct daemon *daemon = context;

	(void)privileged;
	repairs_run(&daemon->repairs);
	if (!strcmp(request, OP_REQUEST_FLUSH))
		return op_live_flush(daemon->shift->live, OP_FLUSH_WINDOW, NULL, NULL);
	op_note(&daemon->log.notes, "request: %s", request);
	if (!strcmp(request, OP_REQUEST_START))
		return start(daemon);
	if (!strcmp(request, OP_REQUEST_RELOAD))
		return reload(daemon, reply);
	if (!strcmp(request, OP_REQUEST_RESET))
		return save_or_reset(daemon, NULL, reply);
	if (op_starts_with(request, OP_REQUEST_MARK " "))
		return op_live_mark(daemon->shift->live, request + strlen(OP_REQUEST_MARK " "));
	if (op_starts_with(request, OP_REQUEST_SAVE " "))
		return save_or_reset(daemon, request + strlen(OP_REQUEST_SAVE " "), reply);
	if (!strcmp(request, OP_REQUEST_SHUTDOWN) || !strcmp(request, OP_REQUEST_STOP))
		return op_live_pause(daemon->shift->live);
	return op_remedy(op_fail("the daemon does not know that request"),
			 "restart it, so that it is of the same release as opctl");
}

struct call_job {
	struct daemon *daemon;
	struct op_control_call call;
};

static void run_call(void *argument)
{
	OP_AUTO_FREE struct call_job *job = argument;

	op_control_answer(&job->call, answer, job->daemon);
	if (!strcmp(job->call.request, OP_REQUEST_SHUTDOWN))
		kill(getpid(), SIGTERM); /* The main thread reads this from its signalfd. */
}

void daemon_dispatch(struct daemon *daemon, const struct op_control_call *call)
{
	if (!call->privileged && !strcmp(call->request, OP_REQUEST_FLUSH)) {
		flushes_add(&daemon->flushes, (struct flush_client){ call->fd, call->uid });
	} else if (!call->privileged) {
		op_control_refuse(call->fd, op_remedy(op_fail("only root may steer the daemon"),
						      "run with sudo"));
	} else if (!strcmp(call->request, OP_REQUEST_STATUS)) {
		OP_AUTO_FREE char *status = daemon_describe(daemon);

		op_control_send(call->fd, NULL, status);
		close(call->fd);
	} else if (op_worker_backlog(daemon->controller) >= MOST_QUEUED_CALLS) {
		op_control_refuse(call->fd,
				  op_remedy(op_fail("the daemon has too many requests waiting"),
					    "opctl --status says what holds it up"));
	} else {
		struct call_job job = { daemon, *call };

		op_worker_add(daemon->controller, run_call, op_memdup(&job, sizeof job));
	}
}

struct flush_job {
	struct daemon *daemon;
	struct flush_clients clients;
};

static void run_flush(void *argument)
{
	OP_AUTO_FREE struct flush_job *job = argument;
	struct op_error *err = op_live_flush(job->daemon->shift->live, OP_FLUSH_WINDOW, NULL, NULL);

	flush_clients_answer(&job->clients, err);
	op_error_free(err);
}

uint64_t daemon_serve_readers(struct daemon *daemon)
{
	uint64_t wait_ns = flushes_wait_ns(&daemon->flushes);

	if (wait_ns)
		return wait_ns;
	if (!op_worker_await(daemon->controller, daemon->flush_ticket, 0))
		return FLUSH_CHECK_NS;
	struct flush_job job = { daemon, flushes_take(&daemon->flushes) };

	daemon->flush_ticket =
		op_worker_add(daemon->controller, run_flush, op_memdup(&job, sizeof job));
	return UINT64_MAX;
}
