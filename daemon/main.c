/*
 * opscoped: records the whole machine into a session directory, as that directory's settings say.
 */
#include "daemon/daemon.h"

#include "libcli/cli.h"
#include "libimage/bounds.h"
#include "libpmu/events/isolation.h"
#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/lock.h"

#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#define TICK_NS (5 * OP_SECOND)

static const struct op_tool tool = {
	.name = "opscoped",
	.synopsis = "[FLAG]...",
	.examples = "  opscoped --session-dir=/srv/profile   record in the foreground; opctl "
		    "--start is the usual way\n"
		    "  opscoped --history                    as the service does, "
		    "from " OP_SERVICE_CONFIG "\n",
};

struct args {
	struct op_place_args place;
	int paused, verbose, ready_fd;
};

/*
 * Returns a signalfd for the signals that end the daemon. Threads that start later inherit the
 * mask.
 */
static int catch_signals(void)
{
	sigset_t ending;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigaddset(&ending, SIGINT);
	sigaddset(&ending, SIGHUP);
	sigprocmask(SIG_SETMASK, &ending, NULL);
	return signalfd(-1, &ending, SFD_CLOEXEC);
}

/* The keeper's passes remove segments, which is no damage. */
static struct op_error *tidy(struct op_tidying *tidying)
{
	struct repairs *repairs = tidying->session->repairs->context;

	repairs_begin_removals(repairs);
	struct op_error *err = op_tidy_by_function(tidying);

	repairs_end_removals(repairs);
	return err;
}

static struct op_error *start(struct daemon *daemon, const struct args *args)
{
	struct op_session *session = &daemon->session;
	const char *path = OP_DAEMON_SESSION_DIR;

	OP_TRY(op_cli_session_dir(&args->place, &path));
	OP_TRY(op_session_create(session, path));
	OP_TRY(op_session_lock(session));
	OP_TRY(shift_load(session->path, &daemon->shift));
	struct shift *shift = daemon->shift;
	const struct op_setup *setup = &shift->setup;

	OP_TRY(log_open(&daemon->log, session));
	OP_TRY(op_control_listen(&daemon->control, session->dir));
	OP_TRY(op_setup_share(session, setup->readers));
	if (chdir("/"))
		return op_fail_errno("cannot change to /");
	repairs_init(&daemon->repairs, session, &daemon->log, &daemon->control);
	session->keeper = op_keeper_start(session, setup->limits, tidy, &daemon->log.notes);
	OP_TRY(shift_open(shift, &(struct op_recording){ session, .notes = &daemon->log.notes,
							 .verbose = args->verbose }));
	op_note(&daemon->log.notes, "opscoped " PACKAGE_VERSION " started, pid %d", getpid());
	op_setup_explain(setup, &daemon->log.notes);
	if (!args->paused)
		op_live_resume(shift->live);
	governor_init(&shift->governor, setup, shift->live, shift->monitor, &daemon->log.notes);
	return NULL;
}

/* Runs on the controller's thread, because it may wait for the disk. */
static void run_tick(void *argument)
{
	struct daemon *daemon = argument;

	/* Without its directory the daemon ends, because opctl could not reach it. */
	if (op_session_is_orphaned(&daemon->session))
		kill(getpid(), SIGTERM);
	repairs_tick(&daemon->repairs);
	op_keeper_tick(daemon->session.keeper);
}

/*
 * Runs the governor and feeds the watchdog, and returns how soon to do so again. A stuck disk does
 * not starve the watchdog, because a restart would not cure that.
 */
static uint64_t watch_shift(struct daemon *daemon)
{
	OP_LOCK(&daemon->shift_lock);
	uint64_t governor_ns = governor_tick(&daemon->shift->governor);

	if (!supervisor_wait_ns(&daemon->supervisor))
		supervisor_feed(&daemon->supervisor, op_live_responds(daemon->shift->live));
	return OP_MIN(governor_ns, supervisor_wait_ns(&daemon->supervisor));
}

/* Serves requests until one of `signals` comes, and then finishes those that it has taken. */
static void serve(struct daemon *daemon, int signals)
{
	uint64_t ticked_ns = op_now_ns();

	daemon->controller = op_worker_start("op-control");
	daemon->prober = op_worker_start("op-probe");
	supervisor_tell(&daemon->supervisor, "READY=1");
	for (bool goes_on = true; goes_on;) {
		uint64_t shift_ns = watch_shift(daemon);
		uint64_t readers_ns = daemon_serve_readers(daemon);
		uint64_t wait_ns = OP_MIN(shift_ns, readers_ns);
		struct op_control_call call;

		goes_on = op_control_take(&daemon->control, signals,
					  (int)(OP_MIN(wait_ns, TICK_NS) / OP_MS + 1), &call);
		repairs_update_server(&daemon->repairs, &daemon->control);
		if (call.fd >= 0)
			daemon_dispatch(daemon, &call);
		if (op_now_ns() - ticked_ns >= TICK_NS && !op_worker_backlog(daemon->controller)) {
			ticked_ns = op_now_ns();
			op_worker_add(daemon->controller, run_tick, daemon);
		}
	}
	supervisor_tell(&daemon->supervisor, "STOPPING=1");
	op_worker_finish(daemon->controller);
	op_worker_finish(daemon->prober);
	free(daemon->probed.at);
}

static struct op_error *run(const struct args *args)
{
	struct daemon daemon = { .session = OP_SESSION_CLOSED,
				 .log.fd = -1,
				 .control.listener = -1,
				 .repairs.new_listener = -1,
				 .shift_lock = PTHREAD_MUTEX_INITIALIZER,
				 .started_ns = op_now_ns() };
	OP_AUTO_CLOSE int signals = catch_signals();

	supervisor_init(&daemon.supervisor);
	struct op_error *err = start(&daemon, args);
	bool has_failed = err;

	if (args->ready_fd >= 0 && !has_failed) {
		op_control_send(args->ready_fd, NULL, "");
		close(args->ready_fd);
	}
	if (!err)
		serve(&daemon, signals);
	op_control_close(&daemon.control, daemon.session.dir);
	struct op_error *unwritten = shift_close(daemon.shift);

	err = err ? err : unwritten; /* A daemon that did not start has nothing to write. */
	flush_clients_answer(&daemon.flushes.waiting, err);
	op_keeper_stop(daemon.session.keeper);
	op_note(&daemon.log.notes, "opscoped ended%s%s", err ? ": " : "", err ? err->message : "");
	log_close(&daemon.log);
	repairs_deinit(&daemon.repairs);
	op_session_close(&daemon.session);
	/* A failure is reported last, so that opctl's next attempt finds the session unlocked. */
	if (args->ready_fd >= 0 && has_failed)
		op_control_send(args->ready_fd, err, "");
	return err;
}

int main(int argc, char **argv)
{
	struct args args = { .ready_fd = -1 };
	const struct poptOption options[] = {
		OP_PLACE_OPTIONS(args.place, OP_DAEMON_SESSION_DIR),
		OP_SWITCH("paused", '\0', args.paused, "wait for opctl --start"),
		OP_SWITCH("verbose", 'V', args.verbose, "log each window"),
		{ "ready-fd", '\0', POPT_ARG_INT | POPT_ARGFLAG_DOC_HIDDEN, &args.ready_fd, 0, NULL,
		  NULL },
		POPT_TABLEEND
	};
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);

	if (!err && words.len)
		err = op_remedy(op_fail("unexpected word '%s'", words.at[0]),
				"opscoped --help lists the flags");
	/*
	 * malloc returns large blocks to the system when they are freed, so a peak does not stay
	 * resident.
	 */
	mallopt(M_MMAP_THRESHOLD, OP_MMAP_THRESHOLD);
	op_raise_limits();
	op_avoid_isolated_cpus();
	if (!err)
		err = run(&args);
	op_cli_free_values(options);
	return op_cli_finish(&tool, err);
}
