/* What opctl shows: the state of a session, and the events of this machine. */
#include "opctl/opctl.h"

#include "libctl/control.h"
#include "libpmu/sampling/prepare.h"
#include "libutil/file.h"

#include <errno.h>

#define STATUS_TIMEOUT_MS 10000

static const char *or_else(const struct op_settings *settings, enum op_setting setting,
			   const char *fallback)
{
	return settings->values[setting] ? settings->values[setting] : fallback;
}

static struct op_error *print_settings(const struct op_settings *settings)
{
	static const struct {
		enum op_setting setting;
		const char *label;
	} optional[] = {
		{ OP_SET_FREQUENCY, "Frequency" },
		{ OP_SET_UNWIND, "Unwinding" },
		{ OP_SET_STACK_SIZE, "Stack size" },
		{ OP_SET_KERNEL_RANGE, "Kernel range" },
		{ OP_SET_BUFFER_SIZE, "Buffer size" },
		{ OP_SET_BUFFER_WATERSHED, "CPU buffer watershed" },
		{ OP_SET_CPU_BUFFER_SIZE, "CPU buffer size" },
		{ OP_SET_READ_GROUP, "Read group" },
		{ OP_SET_WINDOW, "Window" },
		{ OP_SET_PRECISE, "Precise level" },
		{ OP_SET_DATA_ADDRESSES, "Data addresses" },
		{ OP_SET_BRANCHES, "Branch records" },
	};
	OP_AUTO(op_events_deinit) struct op_events events = { 0 };
	unsigned separate;

	OP_TRY(op_events_parse(or_else(settings, OP_SET_EVENT, "default"), &events));
	OP_TRY(op_separate_parse(settings->values[OP_SET_SEPARATE], &separate));
	OP_EACH (event, events) {
		OP_AUTO_FREE char *spec = op_event_spec(event);

		op_say(stdout, "Event %td: %s", event - events.at, spec);
	}
	OP_AUTO_FREE char *separate_text = op_separate_text(separate);

	op_say(stdout, "Separate options: %s",
	       settings->values[OP_SET_SEPARATE] ? separate_text : "default");
	op_say(stdout, "vmlinux file: %s", or_else(settings, OP_SET_VMLINUX, "none"));
	op_say(stdout, "Image filter: %s", or_else(settings, OP_SET_IMAGE, "none"));
	op_say(stdout, "Call-graph depth: %s", or_else(settings, OP_SET_CALLGRAPH, "0"));
	for (size_t i = 0; i < OP_LEN(optional); i++)
		if (strcmp(or_else(settings, optional[i].setting, "0"), "0") != 0)
			op_say(stdout, "%s: %s", optional[i].label,
			       settings->values[optional[i].setting]);
	return NULL;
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
	err = op_control_ask(session.dir, OP_REQUEST_STATUS, STATUS_TIMEOUT_MS, &reply);
	if (err && err->errnum != ESRCH)
		return op_wrap(err, "daemon %d", op_session_lock_holder(&session));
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
