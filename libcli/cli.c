#include "libcli/cli.h"

#include "libconfig/types.h"
#include "libdb/session.h"
#include "libutil/file.h"
#include "libutil/program.h"
#include "libutil/terminal.h"
#include "libutil/when.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { ASKS_HELP = 1, ASKS_USAGE, ASKS_VERSION };

static void say_to(FILE *out, const char *text)
{
	OP_AUTO_FREE char *printable = op_printable(text);

	op_put_wrapped(out, printable, strspn(printable, " ") + 2);
}

static void say_to_stderr(void *unused, const char *text)
{
	(void)unused;
	fflush(stdout);
	say_to(stderr, text);
}

static void say_to_stdout(void *unused, const char *text)
{
	(void)unused;
	if (op_starts_with(text, "warning:"))
		say_to_stderr(NULL, text);
	else
		say_to(stdout, text);
}

const struct op_notes op_to_stderr = { say_to_stderr, NULL },
		      op_to_stdout = { say_to_stdout, NULL };

void op_say(FILE *out, const char *format, ...)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	va_list args;

	va_start(args, format);
	op_put_arguments(&text, format, args);
	va_end(args);
	say_to(out, op_buffer_text(&text));
}

int op_cli_finish(const struct op_tool *tool, struct op_error *err)
{
	if ((fflush(stdout) || ferror(stdout)) && !err) {
		const char *remedy = errno == EPIPE ? "let its reader read to the end"
						    : "free some space, or send it elsewhere";

		err = op_remedy(op_fail_errno("cannot write the output"), "%s", remedy);
	}
	if (!err)
		return EXIT_SUCCESS;
	op_say(stderr, "%s: error: %s", tool->name, err->message);
	if (err->remedy)
		op_say(stderr, "%s: hint: %s", tool->name, err->remedy);
	op_error_free(err);
	return EXIT_FAILURE;
}

const char *op_last_value(char **values)
{
	while (values && values[0] && values[1])
		values++;
	return values ? *values : NULL;
}

void op_split_values(char **values, struct op_list *list)
{
	for (; values && *values; values++)
		op_list_split(list, *values, ',');
}

char *op_join_values(char **values)
{
	struct op_list list = { values, 0, 0 };

	while (values && values[list.len])
		list.len++;
	return values ? op_list_join(&list, ",") : NULL;
}

void op_cli_default_value(int argc, char **argv, const char *bare, const char *with_value)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (!strcmp(argv[i], bare))
			argv[i] = (char *)with_value;
}

void op_free_values(char **values)
{
	for (char **value = values; value && *value; value++)
		free(*value);
	free(values);
}

static bool is_end(const struct poptOption *option)
{
	return !option->longName && !option->shortName && !option->arg;
}

void op_cli_free_values(const struct poptOption *options)
{
	for (; !is_end(options); options++) {
		if ((options->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE) {
			op_cli_free_values(options->arg);
		} else if ((options->argInfo & POPT_ARG_MASK) == POPT_ARG_ARGV) {
			op_free_values(*(char ***)options->arg);
			*(char ***)options->arg = NULL;
		}
	}
}

struct all_options {
	struct poptOption common[5], both[3];
};

static void add_common(struct all_options *all, const struct op_tool *tool,
		       const struct poptOption *options)
{
	*all = (struct all_options){
		{
			{ "help", '?', POPT_ARG_NONE, NULL, ASKS_HELP, "show this help", NULL },
			{ "usage", tool->has_command ? 'u' : '\0', POPT_ARG_NONE, NULL, ASKS_USAGE,
			  "list the flags briefly", NULL },
			{ "version", 'v', POPT_ARG_NONE, NULL, ASKS_VERSION, "show the version",
			  NULL },
			{ NULL, tool->h_is_no_help ? '\0' : 'h',
			  POPT_ARG_NONE | POPT_ARGFLAG_DOC_HIDDEN, NULL, ASKS_HELP, NULL, NULL },
		},
		{
			{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, (void *)options, 0, NULL, NULL },
			{ NULL, '\0', POPT_ARG_INCLUDE_TABLE, all->common, 0, NULL, NULL },
		},
	};
}

/*
 * Prints one line for each flag. popt's own help would wrap each description into a narrow strip.
 */
static void print_options(const struct poptOption *options, FILE *out)
{
	for (; !is_end(options); options++) {
		if ((options->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE) {
			if (options->descrip)
				fprintf(out, "\n%s\n", options->descrip);
			print_options(options->arg, out);
		} else if (!(options->argInfo & POPT_ARGFLAG_DOC_HIDDEN)) {
			const char *value = options->argDescrip ? options->argDescrip : "";
			OP_AUTO_FREE char *flag =
				op_format("--%s%s%s", options->longName,
					  *value && *value != '[' ? "=" : "", value);

			fprintf(out, "  %c%c%c %-25s %s\n", options->shortName ? '-' : ' ',
				options->shortName ? options->shortName : ' ',
				options->shortName ? ',' : ' ', flag, options->descrip);
		}
	}
}

void op_cli_print_help(const struct op_tool *tool, const struct poptOption *options, FILE *out)
{
	struct all_options all;

	add_common(&all, tool, options);
	fprintf(out, "Usage: %s %s\n", tool->name, tool->synopsis);
	print_options(all.both, out);
	fprintf(out, "\nExamples:\n%s", tool->examples);
}

static unsigned distance_to(const char *typed, const char *flag)
{
	return op_starts_with(flag, typed) ? 0 : op_edit_distance(typed, flag);
}

static void find_nearest(const struct poptOption *options, const char *typed, const char **nearest)
{
	for (; !is_end(options); options++) {
		if ((options->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE)
			find_nearest(options->arg, typed, nearest);
		else if (options->longName && (!*nearest || distance_to(typed, options->longName) <
								    distance_to(typed, *nearest)))
			*nearest = options->longName;
	}
}

static struct op_error *explain_bad_flag(const struct op_tool *tool,
					 const struct poptOption *options, const char *flag,
					 int code)
{
	OP_AUTO_FREE char *typed =
		op_memdup(flag + strspn(flag, "-"), strcspn(flag + strspn(flag, "-"), "="));
	struct op_error *err = op_fail("%s: %s", flag, poptStrerror(code));
	const char *nearest = NULL;

	find_nearest(options, typed, &nearest);
	if (code == POPT_ERROR_BADOPT && strlen(typed) > 2 && nearest &&
	    distance_to(typed, nearest) <= 2)
		return op_remedy(err, "the nearest is --%s; %s --help lists them all", nearest,
				 tool->name);
	return op_remedy(err, "%s --help lists the flags", tool->name);
}

static void answer_and_exit(const struct op_tool *tool, const struct poptOption *options,
			    poptContext context, int asked)
{
	if (asked == ASKS_HELP)
		op_cli_print_help(tool, options, stdout);
	else if (asked == ASKS_USAGE)
		poptPrintUsage(context, stdout, 0);
	else
		printf("%s: opscope " PACKAGE_VERSION "\n", tool->name);
	exit(op_cli_finish(tool, NULL));
}

/* popt refuses --name=VALUE for a switch. A hidden row named "name=" takes the value instead. */
static bool take_switch_value(const struct poptOption *options, const char *word)
{
	for (; !is_end(options); options++) {
		if ((options->argInfo & POPT_ARG_MASK) == POPT_ARG_INCLUDE_TABLE &&
		    take_switch_value(options->arg, word))
			return true;
		if (options->longName && op_ends_with(options->longName, "=") &&
		    op_starts_with(word, "--") && op_starts_with(word + 2, options->longName))
			return !poptSaveString(options->arg, 0,
					       word + 2 + strlen(options->longName));
	}
	return false;
}

struct op_error *op_cli_parse(const struct op_tool *tool, int argc, char **argv,
			      const struct poptOption *options, struct op_list *words)
{
	struct all_options all;
	struct op_error *err = NULL;

	add_common(&all, tool, options);
	poptContext context = poptGetContext(tool->name, argc, (const char **)argv, all.both,
					     tool->has_command ? POPT_CONTEXT_POSIXMEHARDER : 0);
	int code = poptGetNextOpt(context);

#ifdef POPT_ERROR_UNWANTEDARG
	while (code == POPT_ERROR_UNWANTEDARG &&
	       take_switch_value(options, poptBadOption(context, 0)))
		code = poptGetNextOpt(context);
#endif
	if (code > 0)
		answer_and_exit(tool, options, context, code);
	if (code < -1)
		err = explain_bad_flag(tool, all.both, poptBadOption(context, 0), code);
	/* A command's words are taken from argv itself, because popt rewrites "!#:+" in them. */
	for (const char *word; (word = poptGetArg(context));)
		op_list_add(words, word);
	for (size_t i = 0; tool->has_command && i < words->len && words->len < (size_t)argc; i++) {
		free(words->at[i]);
		words->at[i] = op_strdup(argv[(size_t)argc - words->len + i]);
	}
	poptFreeContext(context);
#ifndef POPT_ERROR_UNWANTEDARG /* Before 1.19, popt ignores a value after a switch. */
	for (size_t i = 1; i + (tool->has_command ? words->len : 0) < (size_t)argc; i++)
		take_switch_value(options, argv[i]);
#endif
	return err;
}

char *op_cli_command_line(const struct op_tool *tool, int argc, char **argv)
{
	struct op_buffer line = { 0 };

	for (int i = 0; i < argc; i++)
		op_put_format(&line, "%s ", i ? argv[i] : tool->name);
	return op_buffer_text(&line);
}

struct op_error *op_cli_choose(const char *flag, const char *value, const char *const *choices,
			       unsigned *chosen)
{
	return op_flag_choice(flag, value, choices, chosen);
}

struct op_error *op_cli_number(const char *flag, const char *value, uint64_t least, uint64_t most,
			       uint64_t *number)
{
	return op_flag_number(flag, value, least, most, number);
}

struct op_error *op_check_topics(char **values)
{
	static const char *const topics[] = { "all",   "debug",	 "record",  "convert", "misc",
					      "sfile", "arcs",	 "samples", "module",  "ext",
					      "bfd",   "level1", "stats",   "xml",     NULL };
	OP_AUTO_LIST struct op_list list = { 0 };
	unsigned chosen;

	op_split_values(values, &list);
	OP_EACH (topic, list)
		OP_TRY(op_cli_choose("verbose", *topic, topics, &chosen));
	return NULL;
}

struct op_error *op_cli_process(const char *value, int *pid)
{
	uint64_t id;

	OP_TRY(op_cli_number("pid", value, 1, INT32_MAX, &id));
	OP_AUTO_FREE char *status = op_read_text("/proc/%" PRIu64 "/status", id);
	const char *leader = status ? strstr(status, "\nTgid:") : NULL;

	if (!leader)
		return op_remedy(op_fail("there is no process %" PRIu64, id),
				 "give the ID of a running process");
	*pid = (int)strtol(leader + strlen("\nTgid:"), NULL, 10);
	return NULL;
}

void op_split_ids(char **values, struct op_list *words)
{
	OP_AUTO_FREE char *list = op_join_values(values);

	for (char *at = list; at && (at = strpbrk(at, " \n"));)
		*at = ',';
	op_list_split(words, list ? list : "", ',');
	if (values && !words->len)
		op_list_add(words, "");
}

struct op_error *op_cli_processes(char **values, struct op_pids *pids)
{
	OP_AUTO_LIST struct op_list words = { 0 };

	op_split_ids(values, &words);
	OP_EACH (word, words) {
		bool is_known = false;
		int pid = 0;

		OP_TRY(op_cli_process(*word, &pid));
		OP_EACH (known, *pids)
			is_known |= *known == pid;
		if (!is_known)
			OP_PUSH(*pids, pid);
	}
	return NULL;
}

struct op_error *op_cli_duration(char **values, uint64_t *duration_ns)
{
	const char *text = op_last_value(values);

	return !text || (op_parse_duration(text, OP_SECOND, duration_ns) && *duration_ns)
		       ? NULL
		       : op_remedy(op_fail("--duration does not take '%s'", text),
				   "give a time such as 30, 1.5s or 2m");
}

struct op_error *op_cli_session_dir(const struct op_place_args *args, const char **dir)
{
	if (args->history && args->session_dir)
		return op_cli_conflict("--history", "--session-dir");
	if (args->history || args->session_dir)
		*dir = args->history ? OP_HISTORY_SESSION_DIR : op_last_value(args->session_dir);
	return NULL;
}

struct op_error *op_cli_own_session_dir(const struct op_place_args *args, const char **dir)
{
	*dir = OP_LOCAL_SESSION_DIR;
	OP_TRY(op_cli_session_dir(args, dir));
	if (!op_is_history_dir(*dir))
		return NULL;
	return op_remedy(op_fail("only the service records into " OP_HISTORY_SESSION_DIR
				 ": this would displace its history"),
			 "record into another directory; opreport --history reads that one");
}

struct op_error *op_cli_conflict(const char *flag, const char *other)
{
	return op_remedy(op_fail("%s cannot be combined with %s", flag, other),
			 "leave one of them out");
}

static bool names_a_file(const char *path)
{
	return path && strcmp(path, "-") != 0;
}

void op_cli_empty_output(const char *path)
{
	if (names_a_file(path) && ftruncate(STDOUT_FILENO, 0))
		return; /* A pipe or a device has no contents to truncate. */
}

struct op_error *op_cli_redirect(const char *path)
{
	OP_TRY(op_cli_open_output(path));
	op_cli_empty_output(path);
	return NULL;
}

struct op_error *op_cli_spare_programs(const char *path)
{
	return op_is_program_file(path)
		       ? op_remedy(
				 op_fail("%s is a program, and the output would replace it", path),
				 "choose another file")
		       : NULL;
}

struct op_error *op_cli_open_output(const char *path)
{
	if (!names_a_file(path))
		return NULL;
	OP_TRY(op_cli_spare_programs(path));
	OP_AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);

	if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0)
		return op_remedy(op_fail_errno("cannot write %s", path), "choose another file");
	return NULL;
}
