/* What opctl was asked to do, and the parts that do it. */
#pragma once

#include "libcli/cli.h"
#include "libcli/setup.h"

#define DAEMON_TIMEOUT_MS 60000

enum action {
	NO_ACTION,
	INIT,
	DEINIT,
	SETUP,
	START_DAEMON,
	START,
	DUMP,
	STOP,
	SHUTDOWN,
	RESET,
	SAVE,
	STATUS,
	LIST_EVENTS,
	MARK,
	VERIFY,
	ACTION_COUNT,
};

struct command {
	enum action action;
	char *session_dir, *save_name, *mark;
	bool verbose;
	/* A setting that is given, and unset in `given`, goes back to its default. */
	bool is_given[OP_SETTING_COUNT], has_settings;
	struct op_settings given;
};

extern const struct op_tool opctl_tool;

/* In options.c. */
struct op_error *command_parse(struct command *command, int argc, char **argv);
void command_deinit(struct command *command);

/* In launch.c: returns when the daemon is ready, or with the reason that it failed. */
struct op_error *launch_daemon(const struct op_session *session, bool paused, bool verbose);

/* In status.c. */
struct op_error *print_status(const char *session_dir);
void print_events(void);

/* In storage.c. */
struct op_error *print_storage(const struct op_session *session,
			       const struct op_settings *settings);
struct op_error *verify_session(const char *session_dir);

/* In actions.c. */
struct op_error *command_run(const struct command *command);
