/* Prints the state of a session for --status, and this machine's events for --list-events. */
#include "opctl/opctl.h"

#include "libconfig/describe.h"
#include "libctl/control.h"
#include "libpmu/sampling/prepare.h"
#include "libutil/file.h"

#include <errno.h>

#define STATUS_TIMEOUT_MS 10000

static struct op_error *print_settings(const struct op_settings *settings)
{
	OP_AUTO_LIST struct op_list lines = { 0 };
	OP_AUTO(op_config_deinit) struct op_config config = { 0 };

	OP_TRY(op_settings_describe(settings, &lines));
	OP_EACH (line, lines)
		op_say(stdout, "%s", *line);
	return op_config_parse(&config, settings); /* The next start would refuse them too. */
}

struct op_error *print_status(const char *session_dir)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;
	OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };
	OP_AUTO_FREE char *reply = NULL;
	struct op_error *err = op_session_open(&session, session_dir);

	if (err && err->errnum != ENOENT)
		return err;
	op_error_free(err);
	await_socket(&session);
	err = op_control_ask(session.dir, OP_REQUEST_STATUS, STATUS_TIMEOUT_MS, &reply);
	if (err && err->errnum != ESRCH)
		return op_session_lock_holder(&session)
			       ? op_wrap(err, "daemon %d", op_session_lock_holder(&session))
			       : err;
	op_error_free(err);

	char *rest = reply;

	if (reply)
		printf("Daemon %s: pid %d\n", op_next_line(&rest),
		       op_session_lock_holder(&session));
	else
		printf("Daemon not running\n");
	op_say(stdout, "Session-dir: %s", session.path);
	if (session.dir < 0)
		puts("That directory does not exist; opctl --start would make it");
	err = op_setup_load(session_dir, &settings);
	if (!err)
		err = print_settings(&settings);
	for (const char *line; (line = op_next_line(&rest));)
		op_say(stdout, "%s", line);
	fflush(stdout); /* The rest comes from the disk, which may be slow. */
	op_session_reopen(&session);
	OP_TRY(err ? err : print_storage(&session, &settings));
	if (op_has_history_besides(session_dir))
		puts("The service is apart from this: opctl --history --status");
	return NULL;
}

struct listed {
	const char *kind;
	char *name, *description;
};

struct listing {
	struct listed *at;
	size_t len, cap;
};

static void add_event(void *context, const char *kind, const char *name, const char *description)
{
	OP_PUSH(*(struct listing *)context, { kind, op_strdup(name), op_strdup(description) });
}

void print_events(void)
{
	OP_AUTO_FREE struct listing listing = { 0 };

	op_events_list(add_event, &listing);
	OP_EACH (first, listing) {
		if (!first->name)
			continue;
		printf("%s%s:\n", first == listing.at ? "" : "\n", first->kind);
		for (struct listed *event = first; event < listing.at + listing.len; event++) {
			if (strcmp(event->kind, first->kind) != 0)
				continue;
			op_say(stdout, "  %-*s%s", *event->description ? 28 : 0, event->name,
			       event->description);
			free(event->name);
			free(event->description);
			event->name = NULL;
		}
	}
}
