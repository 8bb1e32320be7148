/*
 * What the tools' front ends share: parsing flags with popt, printing help, and printing messages.
 * libcli is the top layer, and the only library that prints or exits.
 */
#pragma once

#include "libpmu/sampling/sampling.h"
#include "libutil/error.h"
#include "libutil/text.h"

#include <popt.h>
#include <stdio.h>

struct op_tool {
	const char *name;
	const char *synopsis; /* What follows the name in the usage line. */
	const char *examples; /* The indented lines that end the help. */
	bool has_command;     /* The tool runs a command, so flags end at the first other word. */
	bool h_is_no_help;    /* The tool has its own meaning for -h. */
};

/*
 * Rows of a popt table. A switch sets an int to 1, and a flag with a value appends to a `char **`.
 */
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
 * A flag's values are an array of strings that ends with NULL, with one string for each time that
 * the flag was given. The array is itself NULL if the flag was not given, and these functions
 * accept that.
 */
const char *op_last_value(char **values); /* Borrowed; NULL if there is no value. */
/* Splits each value at commas, and adds the parts to `list`. */
void op_split_values(char **values, struct op_list *list);
/* Joins the values with commas, or returns NULL for NULL. The caller frees the result. */
char *op_join_values(char **values);
void op_free_values(char **values);
/* Frees the values of every flag in a table and in the tables that it includes. */
void op_cli_free_values(const struct poptOption *options);

/*
 * Replaces the word `bare` in `argv` by `with_value`, which is borrowed. A flag with an optional
 * value needs this, because popt would take the next word for the value.
 */
void op_cli_default_value(int argc, char **argv, const char *bare, const char *with_value);
/*
 * Parses the command line, and adds the words that are not flags to `words`. It also handles
 * --help, --usage and --version, which print and exit.
 */
struct op_error *op_cli_parse(const struct op_tool *tool, int argc, char **argv,
			      const struct poptOption *options, struct op_list *words);
void op_cli_print_help(const struct op_tool *tool, const struct poptOption *options, FILE *out);
/* Returns the command line as one string, for a report's heading. The caller frees it. */
char *op_cli_command_line(const struct op_tool *tool, int argc, char **argv);

/*
 * These two check a flag's value, as `op_flag_choice` and `op_flag_number` in libconfig/types.h do.
 * `flag` is the flag's name, without its dashes.
 */
struct op_error *op_cli_choose(const char *flag, const char *value, const char *const *choices,
			       unsigned *chosen);
struct op_error *op_cli_number(const char *flag, const char *value, uint64_t least, uint64_t most,
			       uint64_t *number);
/* Checks the values of --verbose. It accepts OProfile's log topics, which all mean the same. */
struct op_error *op_check_topics(char **values);
/* Splits lists of IDs at commas, or at white space as pidof and pgrep print them. */
void op_split_ids(char **values, struct op_list *words);
/* Checks a value of --pid. The ID of a thread gives the ID of the thread's process. */
struct op_error *op_cli_process(const char *value, int *pid);
/* Does the same for the values of a --pid that takes lists. */
struct op_error *op_cli_processes(char **values, struct op_pids *pids);
#define OP_DURATION_OPTION(target)                                                                 \
	OP_VALUE("duration", '\0', target, "TIME", "stop after this long, and end any command")
/* Checks its value. Without one, `*duration_ns` stays as it is. */
struct op_error *op_cli_duration(char **values, uint64_t *duration_ns);
/* Returns the error that says that two flags cannot be combined. */
struct op_error *op_cli_conflict(const char *flag, const char *other);

/* The values of --session-dir and --history, which choose a session directory. */
struct op_place_args {
	char **session_dir;
	int history;
};

/* Describes where a report looks for samples by default. */
#define OP_REPORT_PLACES "./opscope_data, " OP_DAEMON_SESSION_DIR " or the service's"
/* The rows for both flags. `fallback` describes the default directory in the help. */
#define OP_PLACE_OPTIONS(args, fallback)                                                           \
	OP_VALUE("session-dir", '\0', (args).session_dir, "DIR", "default: " fallback),            \
		OP_SWITCH("history", '\0', (args).history, "use the service's directory")

/*
 * The rows for operf and opimport. They know --history only so that they can refuse it with a
 * reason.
 */
#define OP_OWN_PLACE_OPTIONS(args)                                                                 \
	OP_VALUE("session-dir", 'd', (args).session_dir, "DIR", "default: ./opscope_data"),        \
		OP_ALIAS("history", POPT_ARG_NONE, (args).history)

/* Points `*dir` at the directory that the flags choose, and leaves it alone if they choose none. */
struct op_error *op_cli_session_dir(const struct op_place_args *args, const char **dir);
/*
 * Does the same for a tool that replaces the current samples. The default is ./opscope_data, and
 * the service's directory is refused.
 */
struct op_error *op_cli_own_session_dir(const struct op_place_args *args, const char **dir);

/* Fails if writing a report to `path` would replace a program. */
struct op_error *op_cli_spare_programs(const char *path);
/* Sends standard output to a file, if `path` is neither NULL nor "-". */
struct op_error *op_cli_redirect(const char *path);
/*
 * These are the two steps of `op_cli_redirect`. A tool that may still fail opens the file early and
 * truncates it late, so that a failure leaves the old contents.
 */
struct op_error *op_cli_open_output(const char *path);
void op_cli_empty_output(const char *path);

/* These print a library's notes. `op_to_stdout` still sends a warning to stderr. */
extern const struct op_notes op_to_stderr, op_to_stdout;
/* Prints a line, and escapes any bytes that a terminal would take as a command. */
void op_say(FILE *out, const char *format, ...) OP_PRINTF(2);
/* Prints and frees `err`, or else reports a failure to write stdout. Returns the exit status. */
int op_cli_finish(const struct op_tool *tool, struct op_error *err);
