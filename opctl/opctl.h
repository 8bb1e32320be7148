/*
 * A command is one call of opctl: an action, and any settings. This header declares the parts of
 * opctl that parse a command and carry it out.
 */
#pragma once

#include "libcli/cli.h"
#include "libcli/setup.h"

#define DAEMON_TIMEOUT_MS 60000

/* Each action has the flag of the same name. NO_ACTION means that opctl only printed its help. */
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
	RELOAD,
	CHECK_CONFIG,
	ACTION_COUNT,
};

struct command {
	enum action action;
	char *session_dir;
	char *save_name, *mark; /* The values of --save and --mark, or NULL. */
	char *checked_file;	/* The value of --check-config, or NULL. */
	bool has_typed_h;	/* It means --shutdown, but the user may have wanted help. */
	bool verbose;		/* The daemon is to log each window. */
	/*
	 * Which settings the flags name, and whether they name any. A setting that they name and
	 * that is unset in `given` goes back to its default.
	 */
	bool is_given[OP_SETTING_COUNT], has_settings;
	struct op_settings given;
};

extern const struct op_tool opctl_tool;

/* Parses the command line into a zeroed command, which the caller releases even after an error. */
struct op_error *command_parse(struct command *command, int argc, char **argv);
void command_deinit(struct command *command);

/* Starts opscoped in the background. Returns once the daemon is ready, or with its error. */
struct op_error *launch_daemon(const struct op_session *session, bool paused, bool verbose);

/* Prints the daemon's state, the settings and the storage, for --status. */
struct op_error *print_status(const char *session_dir);
/* Prints the events that this machine can sample, grouped by kind. */
void print_events(void);

/* Prints the disk used, the limits, and how much history the limits will hold. */
struct op_error *print_storage(const struct op_session *session,
			       const struct op_settings *settings);
/* Reads the whole session, prints each damaged file, and fails if there is any. */
struct op_error *verify_session(const char *session_dir);

/* Checks a file of settings or, if `file` is NULL, those that a daemon in this directory would
 * read. */
struct op_error *check_config(const char *session_dir, const char *file);

/* Carries out the command's action. */
struct op_error *command_run(const struct command *command);
/* Waits a few seconds for a daemon that has no control socket, to make it again or to end. */
void await_socket(const struct op_session *session);
