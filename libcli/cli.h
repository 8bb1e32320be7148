/*
 * What the tools' front ends share: reading flags, help, and the way that messages look. This is
 * the top layer, and the only library that prints or exits.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <popt.h>
#include <stdio.h>

struct op_tool {
	const char *name;
	const char *synopsis; /* what follows the name in the usage line */
	const char *examples;
	bool has_command;  /* flags end at the first word that is none */
	bool h_is_no_help; /* -h means something else */
};

/* Rows of a table of flags: one that sets an int, and one that takes a value. */
#define OP_SWITCH(name, letter, target, help)                                                      \
	{                                                                                          \
		name, letter, POPT_ARG_NONE, &(target), 0, help, NULL                              \
	}
#define OP_VALUE(name, letter, target, value, help)                                                \
	{                                                                                          \
		name, letter, POPT_ARG_ARGV, &(target), 0, help, value                             \
	}

/* A row that includes another table. The help prints `heading` above it, unless that is NULL. */
#define OP_INCLUDE(table, heading)                                                                 \
	{                                                                                          \
		NULL, '\0', POPT_ARG_INCLUDE_TABLE, table, 0, heading, NULL                        \
	}

/* Another name for a flag, which the help leaves out. */
#define OP_ALIAS(name, type, target)                                                               \
	{                                                                                          \
		name, '\0', (type) | POPT_ARGFLAG_DOC_HIDDEN, &(target), 0, NULL, NULL             \
	}

/*
 * A flag's text goes to a `char **` given as POPT_ARG_ARGV, so that a repeated flag loses nothing.
 * These read such an array, which may be NULL.
 */
const char *op_last_value(char **values);
void op_split_values(char **values, struct op_list *list); /* At commas. */
char *op_join_values(char **values); /* With commas; NULL for NULL. The caller frees it. */
void op_free_values(char **values);
/* Frees the arrays of all such flags in a table. */
void op_cli_free_values(const struct poptOption *options);

/* For a flag whose value is optional: popt would take the next word for it. */
void op_cli_default_value(int argc, char **argv, const char *bare, const char *with_value);
/* Adds --help, --usage and --version, which print and exit. Other words go to `words`. */
struct op_error *op_cli_parse(const struct op_tool *tool, int argc, char **argv,
			      const struct poptOption *options, struct op_list *words);
void op_cli_print_help(const struct op_tool *tool, const struct poptOption *options, FILE *out);
char *op_cli_command_line(const struct op_tool *tool, int argc, char **argv);

/* The position of `value` among the `choices`, which end with NULL. Any letter case. */
struct op_error *op_cli_choose(const char *flag, const char *value, const char *const *choices,
			       unsigned *chosen);
struct op_error *op_cli_number(const char *flag, const char *value, uint64_t least, uint64_t most,
			       uint64_t *number);
/* Checks the values of --verbose. It accepts OProfile's log topics, which all mean the same. */
struct op_error *op_check_topics(char **values);
/* For --pid: the running process that has this ID, or a thread with it. */
struct op_error *op_cli_process(const char *value, int *pid);
struct op_error *op_cli_conflict(const char *flag, const char *other);

/* The flags --session-dir and --history. */
struct op_place_args {
	char **session_dir;
	int history;
};

#define OP_REPORT_PLACES "./opscope_data, " OP_DAEMON_SESSION_DIR " or the service's"
#define OP_PLACE_OPTIONS(args, fallback)                                                           \
	OP_VALUE("session-dir", '\0', (args).session_dir, "DIR", "default: " fallback),            \
		OP_SWITCH("history", '\0', (args).history, "use the service's directory")

/* Here --history is known only so that it can be refused with a reason. */
#define OP_OWN_PLACE_OPTIONS(args)                                                                 \
	OP_VALUE("session-dir", 'd', (args).session_dir, "DIR", "default: ./opscope_data"),        \
		OP_ALIAS("history", POPT_ARG_NONE, (args).history)

/* Leaves `*dir` as it is if neither was given. */
struct op_error *op_cli_session_dir(const struct op_place_args *args, const char **dir);
/* The same for a tool that replaces the current samples, and so must keep out of the service's. */
struct op_error *op_cli_own_session_dir(const struct op_place_args *args, const char **dir);

/* Fails if writing a report to `path` would replace a program. */
struct op_error *op_cli_spare_programs(const char *path);
/* Sends standard output to a file, if `path` is neither NULL nor "-". */
struct op_error *op_cli_redirect(const char *path);
/* Its two steps, for a tool that may yet fail between them. */
struct op_error *op_cli_open_output(const char *path);
void op_cli_empty_output(const char *path);

extern const struct op_notes op_to_stderr, op_to_stdout;
/* Prints a line, with anything that could steer a terminal escaped. */
void op_say(FILE *out, const char *format, ...) OP_PRINTF(2);
/* Reports the error, or else a failure to write the output. Returns the exit status. */
int op_cli_finish(const struct op_tool *tool, struct op_error *err);
