/* Carries out opctl's actions. Each action checks all that it can before it changes the session. */
#include "opctl/opctl.h"

#include "libctl/control.h"
#include "libdb/segment/writer.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#define EXIT_POLL_NS (2 * OP_MS)
#define REPAIR_WAIT_NS (8 * OP_SECOND)

static bool is_held_by_daemon(const struct op_session *session)
{
	OP_AUTO_FREE char *name = op_read_text("/proc/%d/comm", op_session_lock_holder(session));

	return op_same_text(name, "opscoped");
}

void await_socket(const struct op_session *session)
{
	for (uint64_t end_ns = op_now_ns() + REPAIR_WAIT_NS;
	     faccessat(session->dir, OP_CONTROL_SOCKET, F_OK, AT_SYMLINK_NOFOLLOW) &&
	     is_held_by_daemon(session) && op_now_ns() < end_ns;)
		op_sleep_ns(10 * EXIT_POLL_NS);
}

static bool daemon_runs(const struct op_session *session)
{
	await_socket(session);
	return op_session_lock_holder(session) &&
	       !faccessat(session->dir, OP_CONTROL_SOCKET, F_OK, AT_SYMLINK_NOFOLLOW);
}

static struct op_error *ask(const struct op_session *session, const char *request, char **reply)
{
	return op_control_ask(session->dir, request, DAEMON_TIMEOUT_MS, reply);
}

/* Sets what the flags give, and makes the user who ran sudo a reader of the session. */
static void apply_flags(const struct command *command, struct op_settings *settings)
{
	uint32_t user = op_is_history_dir(command->session_dir) ? OP_NOBODY : op_invoking_user();
	OP_AUTO_FREE char *uid = op_format("%u", user);

	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++)
		if (command->is_given[id])
			op_settings_set(settings, id, command->given.values[id]);
	if (user != OP_NOBODY)
		op_settings_set(settings, OP_SET_READ_USER, uid);
}

/* Replaces the typed events by their full specifications, with each name in its proper case. */
static void spell_events_properly(struct op_settings *settings, const struct op_events *events)
{
	OP_AUTO_LIST struct op_list specs = { 0 };

	OP_EACH (event, *events)
		OP_PUSH(specs, op_event_spec(event));
	OP_AUTO_FREE char *list = op_list_join(&specs, ",");

	op_settings_set(settings, OP_SET_EVENT, list);
}

static struct op_error *store_settings(struct op_session *session,
				       const struct op_settings *settings,
				       const struct op_setup *setup)
{
	if (!op_is_history_dir(session->path))
		OP_TRY(op_settings_store(settings, session->dir));
	return op_setup_share(session, setup->readers);
}

static struct op_error *start_new_daemon(const struct command *command,
					 const struct op_session *session,
					 const struct op_setup *setup)
{
	op_setup_explain(setup, &op_to_stdout);
	OP_EACH (event, setup->events)
		if (event->kind == OP_EVENT_WAIT)
			op_say(stdout,
			       "Timing every wait, with at most %" PRIu64
			       " stacks a second on each CPU.",
			       event->rate);
		else if (!event->stand_in && !op_is_resource(event->kind))
			op_say(stdout,
			       event->count ? "Sampling %s, once every %" PRIu64 " %s."
					    : "Sampling %s, about %" PRIu64 " times a second%.0s.",
			       event->name, event->count ? event->count : event->rate,
			       op_unit_name(event->unit));
	op_say(stdout, "Using log file %s/" OP_LOG_FILE, session->path);
	OP_TRY(launch_daemon(session, command->action == START_DAEMON, command->verbose));
	puts("Daemon started.");
	return NULL;
}

static struct op_error *use_running_daemon(const struct command *command,
					   const struct op_session *session)
{
	if (command->action == START_DAEMON)
		return op_remedy(
			op_fail("a daemon is already running in %s", session->path),
			"use opctl --start to make it sample, or opctl --shutdown to end it");
	return command->action == START ? ask(session, OP_REQUEST_START, NULL) : NULL;
}

/* Carries out --init, --setup, --start and --start-daemon. */
static struct op_error *configure(const struct command *command)
{
	OP_AUTO(op_settings_deinit) struct op_settings stored = { 0 };
	OP_AUTO(op_setup_deinit) struct op_setup setup = { 0 };
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	bool starts = command->action == START || command->action == START_DAEMON;

	OP_TRY(op_setup_load(command->session_dir, &stored));
	OP_AUTO(op_settings_deinit) struct op_settings settings = op_settings_copy(&stored);

	apply_flags(command, &settings);
	OP_TRY(op_setup_init(&setup, &settings, -1));
	if (command->is_given[OP_SET_EVENT])
		spell_events_properly(&settings, &setup.events);
	OP_TRY(op_session_create(&session, command->session_dir));

	bool was_running = daemon_runs(&session);

	if (was_running)
		OP_TRY(use_running_daemon(command, &session));
	OP_TRY(store_settings(&session, &settings, &setup));
	if (was_running && op_settings_need_reload(&stored, &settings, false))
		puts("The daemon keeps its old settings. The new ones take effect when it is next "
		     "started, or at once with opctl --reload.");
	if (!was_running && starts)
		OP_TRY(start_new_daemon(command, &session, &setup));
	if (command->action == START)
		puts("Profiler running.");
	return NULL;
}

static struct op_error *await_exit(const struct op_session *session)
{
	for (uint64_t waited_ns = 0; op_session_lock_holder(session); waited_ns += EXIT_POLL_NS) {
		if (waited_ns > DAEMON_TIMEOUT_MS * OP_MS)
			return op_remedy(
				op_fail("the daemon has written its samples, but has not ended"),
				"kill process %d", op_session_lock_holder(session));
		op_sleep_ns(EXIT_POLL_NS);
	}
	return NULL;
}

static struct op_error *stop(const struct command *command)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;

	op_failed(op_session_open(&session, command->session_dir));
	if (command->has_typed_h)
		op_say(stderr,
		       "note: -h is --shutdown, as in OProfile; %s starts again, and --help lists "
		       "the flags",
		       op_is_history_dir(command->session_dir) ? "systemctl start opscope"
							       : "opctl --start");
	if (!daemon_runs(&session)) {
		puts("Daemon not running");
		return NULL;
	}
	puts("Stopping profiling.");
	if (command->action == STOP)
		return ask(&session, OP_REQUEST_STOP, NULL);
	puts("Killing daemon.");
	OP_TRY(ask(&session, OP_REQUEST_SHUTDOWN, NULL));
	return await_exit(&session);
}

/* Carries out --dump, --mark and --reload, each of which is one request to a running daemon. */
static struct op_error *send_request(const struct command *command)
{
	OP_AUTO_FREE char *request =
		command->mark ? op_format(OP_REQUEST_MARK " %s", command->mark)
			      : op_strdup(command->action == RELOAD ? OP_REQUEST_RELOAD
								    : OP_REQUEST_FLUSH);
	OP_AUTO_FREE char *reply = NULL;
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	struct op_error *err = op_session_open(&session, command->session_dir);

	if (err && err->errnum != ENOENT)
		return err;
	op_error_free(err);
	await_socket(&session);
	err = ask(&session, request, &reply);
	if (!err && command->action == RELOAD)
		op_say(stdout, "%s", reply);
	if (err && err->errnum == ESRCH && op_is_history_dir(command->session_dir))
		return op_remedy(err, "start the service: systemctl start opscope");
	return err && err->errnum == ESRCH ? op_hint_at_history(command->session_dir, err) : err;
}

/*
 * Carries out --reset and --save. A running daemon does the work, because a session has one writer.
 */
static struct op_error *change_samples(const struct command *command)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO_FREE char *request = command->save_name
					     ? op_format(OP_REQUEST_SAVE " %s", command->save_name)
					     : op_strdup(OP_REQUEST_RESET);
	OP_AUTO_FREE char *reply = NULL;
	bool saved = false;

	OP_TRY(op_session_create(&session, command->session_dir));
	if (command->save_name)
		OP_TRY(op_session_check_new_name(&session, command->save_name));
	if (daemon_runs(&session)) {
		OP_TRY(ask(&session, request, &reply));
		char *rest = reply;

		saved = op_same_text(op_next_line(&rest), "saved");
		for (const char *line; (line = op_next_line(&rest));)
			op_say(stderr, "warning: %s", line);
	} else {
		OP_TRY(op_session_lock(&session));
		OP_TRY(command->save_name ? op_session_save(&session, command->save_name, &saved)
					  : op_session_remove_set(&session, OP_CURRENT));
	}
	if (command->save_name && !saved)
		puts("There are no samples to save.");
	return NULL;
}

struct op_error *command_run(const struct command *command)
{
	if (command->action == LIST_EVENTS)
		print_events();
	if (command->action == LIST_EVENTS || command->action == NO_ACTION)
		return NULL;
	if (command->action == DUMP)
		return send_request(command);
	if (command->action == VERIFY)
		return verify_session(command->session_dir);
	if (command->action == CHECK_CONFIG)
		return check_config(command->session_dir, command->checked_file);
	if (geteuid())
		return op_remedy(op_fail("permission denied: only root may do this; other users "
					 "have --dump, --verify, --check-config and --list-events"),
				 "run it with sudo, or profile one command with operf");
	switch (command->action) {
	case STATUS:
		return print_status(command->session_dir);
	case MARK:
	case RELOAD:
		return send_request(command);
	case STOP:
	case SHUTDOWN:
	case DEINIT:
		return stop(command);
	case RESET:
	case SAVE:
		return change_samples(command);
	default:
		return configure(command);
	}
}
