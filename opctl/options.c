/* Parses opctl's command line into a command. */
#include "opctl/opctl.h"

#include "libcli/setting_flags.h"
#include "libctl/control.h"

#include <ctype.h>
#include <strings.h>

const struct op_tool opctl_tool = {
	.name = "opctl",
	.synopsis = "[SETTING]... [ACTION]",
	.examples = "  sudo opctl --start                         sample cycles about 1000 times a "
		    "second\n"
		    "  sudo opctl --event=SPU_CYCLES:100000 --start\n"
		    "  sudo opctl --preset=service --start        record as the always-on service "
		    "does\n"
		    "  sudo opctl --shutdown && opreport --symbols\n",
	.h_is_no_help = true,
};

static const char *const action_flags[ACTION_COUNT] = {
	"",	    "--init",	      "--deinit",      "--setup",    "--start-daemon",
	"--start",  "--dump",	      "--stop",	       "--shutdown", "--reset",
	"--save",   "--status",	      "--list-events", "--mark",     "--verify",
	"--reload", "--check-config",
};

struct args {
	int actions[ACTION_COUNT];
	struct op_setting_flags settings;
	char **save, **mark, **check, **verbose, **unsupported;
	struct op_place_args place;
	int no_vmlinux;
};

static struct op_error *take_settings(struct command *command, const struct args *args)
{
	if (args->no_vmlinux && args->settings.values[OP_SET_VMLINUX])
		return op_cli_conflict("--no-vmlinux", "--vmlinux");
	command->has_settings = command->is_given[OP_SET_VMLINUX] = args->no_vmlinux;
	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		OP_AUTO_FREE char *text = op_setting_flags_value(&args->settings, id);

		if (!text)
			continue;
		const char *value = op_trim(text);

		if (strpbrk(value, "\r\n"))
			return op_remedy(
				op_fail("--%s holds a line break", op_setting_table[id].key),
				"give it on one line");
		command->has_settings = command->is_given[id] = true;
		/* For --event, "default" and "none" are looked up as the names of events. */
		if (id == OP_SET_EVENT || !op_setting_asks_default(id, value))
			op_settings_set(&command->given, id, value);
	}
	return NULL;
}

static struct op_error *take_action(struct command *command, struct args *args)
{
	args->actions[SAVE] = args->save != NULL;
	args->actions[MARK] = args->mark != NULL;
	args->actions[CHECK_CONFIG] = args->check != NULL;
	for (enum action i = INIT; i < ACTION_COUNT; i++) {
		if (!args->actions[i] || i == SETUP)
			continue;
		if (command->action)
			return op_remedy(
				op_cli_conflict(action_flags[command->action], action_flags[i]),
				"give one action in each call");
		command->action = i;
	}
	bool starts = command->action == START || command->action == START_DAEMON;

	if (args->actions[SETUP] && !command->has_settings)
		return op_remedy(op_fail("--setup needs a setting"),
				 "give one, such as --event=cycles:1000000");
	if (command->has_settings && command->action && !starts)
		return op_remedy(op_fail("settings cannot be combined with %s",
					 action_flags[command->action]),
				 "give them alone, or with --start or --start-daemon");
	if (command->has_settings && op_is_history_dir(command->session_dir))
		return op_remedy(op_fail("the service's settings are in " OP_SERVICE_CONFIG),
				 "edit that file, and then run systemctl reload opscope");
	if (command->verbose && !starts)
		return op_remedy(op_fail("--verbose is for the daemon's log"),
				 "give it with --start or --start-daemon");
	if (!command->action)
		command->action = command->has_settings ? SETUP : INIT;
	return NULL;
}

static struct op_error *take_mark(struct command *command, char **values)
{
	OP_AUTO_FREE char *text = op_strdup(op_last_value(values));

	command->mark = text ? op_strdup(op_trim(text)) : NULL;
	if (!text || (*command->mark && strlen(command->mark) <= OP_LONGEST_MARK))
		return NULL;
	return op_remedy(
		op_fail("the bookmark's name is %s", *command->mark ? "too long" : "empty"),
		"give 1 to %d bytes, as in --mark='deploy 1.4'", OP_LONGEST_MARK);
}

static struct op_error *interpret(struct command *command, struct args *args,
				  const struct op_list *words)
{
	const char *file = op_last_value(args->check);
	size_t taken = file && !*file && words->len; /* The file may follow the flag as a word. */

	command->checked_file = op_strdup(taken ? words->at[0] : file && *file ? file : NULL);
	if (words->len > taken)
		return op_remedy(op_fail("unexpected word '%s'", words->at[taken]),
				 "actions are flags, such as --start; opctl --help lists them");
	if (args->unsupported)
		return op_remedy(op_fail("Xen domains and the s390 sampling buffer are not "
					 "supported, because perf_event has no interface for them"),
				 "leave out --xen, --active-domains and --s390hwsampbufsize; a "
				 "guest can run opscope itself");
	OP_TRY(op_check_topics(args->verbose));
	command->verbose = args->verbose;
	const char *session_dir = args->check ? OP_HISTORY_SESSION_DIR : OP_DAEMON_SESSION_DIR;

	OP_TRY(op_cli_session_dir(&args->place, &session_dir));
	OP_TRY(take_mark(command, args->mark));
	command->session_dir = op_strdup(session_dir);
	command->save_name = op_strdup(op_last_value(args->save));
	OP_TRY(take_settings(command, args));
	return take_action(command, args);
}

/* An action may be given as a first word, as systemctl takes it. Returns its flag, or the word. */
static char *spell_as_flag(char *word)
{
	for (enum action i = INIT; i < ACTION_COUNT; i++)
		if (!strcasecmp(word, action_flags[i] + 2))
			return (char *)action_flags[i];
	return word;
}

/* --callgraph takes the next word for its depth, as in OProfile, unless that is no value. */
static void accept_other_spellings(struct command *command, int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *before = argv[i - 1];

		if (i == 1 || (op_starts_with(before, "--") && strchr(before, '=')) ||
		    !strcmp(before, "--history"))
			argv[i] = spell_as_flag(argv[i]);
		if (!strcmp(argv[i], "-g") && i + 1 < argc && isdigit((unsigned char)*argv[i + 1]))
			argv[i] = (char *)"--callgraph";
		if (!strcmp(argv[i], "-g") ||
		    (!strcmp(argv[i], "--callgraph") && (i + 1 == argc || *argv[i + 1] == '-')))
			argv[i] = (char *)"--callgraph=" OP_TEXT_OF(OP_USUAL_DEPTH);
		command->has_typed_h |= !strcmp(argv[i], "-h");
	}
}

struct op_error *command_parse(struct command *command, int argc, char **argv)
{
	struct args args = { 0 };
	struct poptOption actions[] = {
		OP_SWITCH("init", '\0', args.actions[INIT],
			  "check that sampling works, and make the directory"),
		OP_SWITCH("setup", '\0', args.actions[SETUP],
			  "store settings; any setting implies this"),
		OP_SWITCH("start-daemon", '\0', args.actions[START_DAEMON],
			  "start the daemon, paused"),
		OP_SWITCH("start", 's', args.actions[START],
			  "start sampling, and the daemon if need be"),
		OP_SWITCH("dump", 'd', args.actions[DUMP],
			  "wait until all samples so far are on disk"),
		OP_SWITCH("stop", 't', args.actions[STOP], "dump and pause"),
		OP_SWITCH("shutdown", 'h', args.actions[SHUTDOWN], "dump and end the daemon"),
		OP_SWITCH("deinit", '\0', args.actions[DEINIT], "the same as --shutdown"),
		OP_SWITCH("reload", '\0', args.actions[RELOAD],
			  "apply changed settings, with no gap"),
		OP_VALUE("check-config", '\0', args.check, "[=FILE]",
			 "check the service's settings"),
		OP_SWITCH("reset", '\0', args.actions[RESET], "erase the current samples"),
		OP_VALUE("save", '\0', args.save, "NAME",
			 "keep the current samples as session:NAME"),
		OP_VALUE("mark", '\0', args.mark, "TEXT", "put a bookmark on the timeline"),
		OP_SWITCH("verify", '\0', args.actions[VERIFY], "check the session for damage"),
		OP_SWITCH("status", '\0', args.actions[STATUS],
			  "show the state, the settings and the cost"),
		OP_SWITCH("list-events", 'l', args.actions[LIST_EVENTS],
			  "list what this machine can sample"),
		POPT_TABLEEND
	};
	struct poptOption settings[] = {
		OP_INCLUDE(args.settings.options, NULL),
		OP_SWITCH("no-vmlinux", '\0', args.no_vmlinux,
			  "forget --vmlinux; kernel functions are still named"),
		OP_ALIAS("xen", POPT_ARG_ARGV, args.unsupported),
		OP_ALIAS("active-domains", POPT_ARG_ARGV, args.unsupported),
		OP_ALIAS("s390hwsampbufsize", POPT_ARG_ARGV, args.unsupported),
		POPT_TABLEEND,
	};
	struct poptOption others[] = {
		OP_PLACE_OPTIONS(args.place, OP_DAEMON_SESSION_DIR),
		OP_VALUE("verbose", 'V', args.verbose, "[=LIST]",
			 "log each window; only with a start"),
		POPT_TABLEEND,
	};
	const struct poptOption options[] = {
		OP_INCLUDE(actions, "Actions, one in each call:"),
		OP_INCLUDE(settings, "Settings, kept in the session directory:"),
		OP_INCLUDE(others, "Other flags:"),
		POPT_TABLEEND,
	};
	OP_AUTO_LIST struct op_list words = { 0 };

	accept_other_spellings(command, argc, argv);
	op_setting_flags_init(&args.settings, OP_FOR_OPCTL, argc, argv);
	op_cli_default_value(argc, argv, "--verbose", "--verbose=all");
	op_cli_default_value(argc, argv, "--check-config", "--check-config=");
	op_cli_default_value(argc, argv, "-V", "--verbose=all");

	struct op_error *err = op_cli_parse(&opctl_tool, argc, argv, options, &words);

	if (argc == 1)
		op_cli_print_help(&opctl_tool, options, stderr);
	else if (!err)
		err = interpret(command, &args, &words);
	op_cli_free_values(options);
	op_setting_flags_deinit(&args.settings);
	return err;
}

void command_deinit(struct command *command)
{
	free(command->session_dir);
	free(command->save_name);
	free(command->mark);
	free(command->checked_file);
	op_settings_deinit(&command->given);
}
