/* Answers the requests that opctl and the report tools send over the control socket. */
#include "daemon/daemon.h"

#include "libutil/clock.h"
#include "libutil/file.h"

struct saving {
	struct daemon *daemon;
	const char *name;
	bool saved;
};

static struct op_error *reset_samples(void *context, struct op_counts *totals)
{
	const struct op_session *session = &((struct daemon *)context)->session;

	*totals = (struct op_counts){ 0 };
	op_keeper_hold(session->keeper);
	struct op_error *err = op_session_remove_set(session, OP_CURRENT);

	op_keeper_release(session->keeper);
	return err;
}

static struct op_error *save_samples(void *context, struct op_counts *totals)
{
	struct saving *saving = context;

	const struct op_session *session = &saving->daemon->session;

	op_keeper_hold(session->keeper);
	struct op_error *err = op_session_save(session, saving->name, &saving->saved);

	op_keeper_release(session->keeper);
	if (!err)
		*totals = (struct op_counts){ 0 };
	return err;
}

static struct op_error *copy_totals(void *copy, struct op_counts *totals)
{
	*(struct op_counts *)copy = *totals;
	return NULL;
}

/*
 * Returns the daemon's anonymous memory in bytes. That leaves out the rings, which the kernel owns.
 */
static uint64_t private_memory(void)
{
	OP_AUTO_FREE char *status = op_read_text("/proc/self/status");
	const char *line = status ? strstr(status, "RssAnon:") : NULL;

	return line ? strtoull(line + strlen("RssAnon:"), NULL, 10) * OP_KIB : 0;
}

static bool has_stale_settings(const struct daemon *daemon)
{
	OP_AUTO(op_settings_deinit) struct op_settings stored = { 0 };
	bool is_service = op_is_history_dir(daemon->session.path);

	return op_failed(is_service ? op_settings_load_service(&stored)
				    : op_settings_load(&stored, daemon->session.dir)) ||
	       op_settings_need_restart(&stored, &daemon->settings, is_service);
}

/*
 * Returns the reply to a status request. Its first line is "running" or "paused", and opctl prints
 * the other lines as they are.
 */
static char *describe(struct daemon *daemon)
{
	struct op_counts totals;
	struct op_buffer text = { 0 };
	struct op_error *err = op_live_flush(daemon->live, OP_FLUSH_WINDOW, copy_totals, &totals);
	double cpu = (double)op_clock_ns(CLOCK_PROCESS_CPUTIME_ID) / OP_SECOND,
	       age = (double)(op_now_ns() - daemon->started_ns) / OP_SECOND;
	OP_AUTO_FREE char *memory = op_format_size(private_memory());

	op_put_format(&text, "%s\n", op_live_is_sampling(daemon->live) ? "running" : "paused");
	op_put_format(&text,
		      "Samples taken: %" PRIu64 "\nSamples lost: %" PRIu64
		      "\nTimes throttled: %" PRIu64 "\n",
		      totals.samples + totals.lost + totals.filtered, totals.lost,
		      totals.throttled);
	if (totals.filtered)
		op_put_format(&text, "Samples outside the image filter: %" PRIu64 "\n",
			      totals.filtered);
	op_put_format(&text,
		      "Daemon cost: %.2f s of CPU in %.0f s (%.3f%% of one CPU), %s of memory\n",
		      cpu, age, 100 * cpu / age, memory);
	OP_AUTO_FREE char *problem = op_keeper_problem(daemon->session.keeper);

	if (err)
		op_put_format(&text,
			      "Problem: %s; samples are being dropped, and counted as lost\n",
			      err->message);
	if (has_stale_settings(daemon))
		op_put_format(&text, "The daemon keeps the settings that it started with, until it "
				     "is restarted\n");
	if (problem)
		op_put_format(&text, "Problem: %s\n", problem);
	op_error_free(err);
	return op_buffer_text(&text);
}

static struct op_error *start(struct daemon *daemon)
{
	if (op_live_is_sampling(daemon->live))
		return op_remedy(
			op_fail("the profiler is already running in %s", daemon->session.path),
			"opctl --stop pauses it, and opctl --shutdown ends it; another "
			"--session-dir runs a second one");
	op_live_resume(daemon->live);
	return NULL;
}

struct op_error *daemon_answer(void *context, const char *request, bool privileged, char **reply)
{
	struct daemon *daemon = context;

	if (!strcmp(request, OP_REQUEST_FLUSH))
		return op_live_flush(daemon->live, OP_FLUSH_WINDOW, NULL, NULL);
	if (!privileged)
		return op_remedy(op_fail("only root may steer the daemon"), "run with sudo");
	if (!strcmp(request, OP_REQUEST_STATUS)) {
		*reply = describe(daemon);
		return NULL;
	}
	op_note(&daemon->log.notes, "request: %s", request);
	if (!strcmp(request, OP_REQUEST_START))
		return start(daemon);
	if (!strcmp(request, OP_REQUEST_RESET))
		return op_live_flush(daemon->live, OP_FLUSH_SEGMENT, reset_samples, daemon);
	if (op_starts_with(request, OP_REQUEST_MARK " "))
		return op_live_mark(daemon->live, request + strlen(OP_REQUEST_MARK " "));
	if (op_starts_with(request, OP_REQUEST_SAVE " ")) {
		struct saving saving = { daemon, request + strlen(OP_REQUEST_SAVE " "), false };

		OP_TRY(op_session_check_new_name(&daemon->session, saving.name));
		OP_TRY(op_live_flush(daemon->live, OP_FLUSH_SEGMENT, save_samples, &saving));
		*reply = op_strdup(saving.saved ? "saved" : "");
		return NULL;
	}
	daemon->ending = !strcmp(request, OP_REQUEST_SHUTDOWN);
	if (daemon->ending || !strcmp(request, OP_REQUEST_STOP))
		return op_live_pause(daemon->live);
	return op_remedy(op_fail("the daemon does not know that request"),
			 "restart it, so that it is of the same release as opctl");
}
