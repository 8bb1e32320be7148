/* From opctl's command line to a command. */
#include "opctl/opctl.h"

#include "libctl/control.h"
#include "libutil/file.h"

#include <strings.h>
#include <unistd.h>

const struct op_tool opctl_tool = {
	.name = "opctl",
	.synopsis = "[SETTING]... [ACTION]",
	.examples = "  sudo opctl --start                         sample cycles about 1000 times a "
		    "second\n"
		    "  sudo opctl --event=SPU_CYCLES:100000 --start\n"
		    "  sudo opctl --frequency=49 --callgraph=128 --start\n"
		    "  sudo opctl --shutdown && opreport --symbols\n",
	.h_is_no_help = true,
};

static const char *const action_flags[ACTION_COUNT] = {
	"",	   "--init",   "--deinit",	"--setup",    "--start-daemon",
	"--start", "--dump",   "--stop",	"--shutdown", "--reset",
	"--save",  "--status", "--list-events", "--mark",     "--verify",
};

struct args {
	int actions[ACTION_COUNT];
	char **values[OP_SETTING_COUNT];
	char **save, **mark, **verbose, **unsupported;
	struct op_place_args place;
	int no_vmlinux;
};

/* The daemon runs elsewhere, and sees paths with their links resolved. */
static char *resolve_images(char **values)
{
	OP_AUTO_LIST struct op_list given = { 0 };
	OP_AUTO_FREE struct op_buffer joined = { 0 };

	op_split_values(values, &given);
	OP_EACH (image, given) {
		bool is_path = strchr(*image, '/')
				       ? !strchr("*?", **image)
				       : strcasecmp(*image, "all") != 0 && !access(*image, X_OK);
		OP_AUTO_FREE char *path = is_path ? op_absolute_path(*image) : op_strdup(*image);

		op_put(&joined, ",", image != given.at);
		for (const char *at = path; *at; at++)
			op_put(&joined, *at == ',' ? "\\," : at, *at == ',' ? 2 : 1);
	}
	return op_strdup(op_buffer_text(&joined));
}

static char *value_of(enum op_setting setting, char **values)
{
	const char *last = op_last_value(values);

	switch (setting) {
	case OP_SET_EVENT:
	case OP_SET_SEPARATE:
		return op_join_values(values);
	case OP_SET_IMAGE:
		return resolve_images(values);
	case OP_SET_CALLGRAPH:
		return strcasecmp(last, "none") != 0 && strcasecmp(last, "default") != 0
			       ? op_strdup(last)
			       : NULL;
	case OP_SET_VMLINUX:
		return op_absolute_path(last);
	default:
		return op_setting_is_default(setting, last) ? NULL : op_strdup(last);
	}
}

static struct op_error *take_settings(struct command *command, const struct args *args)
{
	if (args->no_vmlinux && args->values[OP_SET_VMLINUX])
		return op_cli_conflict("--no-vmlinux", "--vmlinux");
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++) {
		OP_AUTO_FREE char *value = args->values[i] ? value_of(i, args->values[i]) : NULL;

		command->is_given[i] = args->values[i] || (i == OP_SET_VMLINUX && args->no_vmlinux);
		command->has_settings |= command->is_given[i];
		op_settings_set(&command->given, i, value ? op_trim(value) : NULL);
		if (value && strpbrk(command->given.values[i], "\r\n"))
			return op_remedy(op_fail("--%s holds a line break", op_setting_key(i)),
					 "give it on one line");
	}
	return NULL;
}

static struct op_error *take_action(struct command *command, struct args *args)
{
	args->actions[SAVE] = args->save != NULL;
	args->actions[MARK] = args->mark != NULL;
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
				 "edit that file, and then run systemctl restart opscope");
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
	if (words->len)
		return op_remedy(op_fail("unexpected word '%s'", words->at[0]),
				 "actions are flags, such as --start; opctl --help lists them");
	if (args->unsupported)
		return op_remedy(op_fail("Xen domains and the s390 sampling buffer are not "
					 "supported, because perf_event has no interface for them"),
				 "leave out --xen, --active-domains and --s390hwsampbufsize; a "
				 "guest can run opscope itself");
	OP_TRY(op_check_topics(args->verbose));
	command->verbose = args->verbose;
	const char *session_dir = OP_DAEMON_SESSION_DIR;

	OP_TRY(op_cli_session_dir(&args->place, &session_dir));
	OP_TRY(take_mark(command, args->mark));
	command->session_dir = op_strdup(session_dir);
	command->save_name = op_strdup(op_last_value(args->save));
	OP_TRY(take_settings(command, args));
	return take_action(command, args);
}

static struct poptOption *settings_table(struct args *args)
{
	const struct poptOption settings[] = {
		OP_VALUE("event", 'e', args->values[OP_SET_EVENT], "SPEC",
			 "NAME[:COUNT[:MASK[:KERNEL[:USER]]]]; also --events"),
		OP_ALIAS("events", POPT_ARG_ARGV, args->values[OP_SET_EVENT]),
		OP_VALUE("frequency", 'F', args->values[OP_SET_FREQUENCY], "HZ",
			 "samples a second, for events with no count"),
		OP_VALUE("separate", 'p', args->values[OP_SET_SEPARATE], "LIST",
			 "none, lib, kernel, thread, cpu or all"),
		OP_VALUE("callgraph", 'c', args->values[OP_SET_CALLGRAPH], "DEPTH",
			 "record stacks of up to DEPTH frames; 0 is off"),
		OP_VALUE("unwind", '\0', args->values[OP_SET_UNWIND], "HOW",
			 "dwarf, or fp for frame pointers"),
		OP_VALUE("stack-size", '\0', args->values[OP_SET_STACK_SIZE], "SIZE",
			 "how much stack to unwind from (32K)"),
		OP_VALUE("image", 'i', args->values[OP_SET_IMAGE], "LIST",
			 "record only these binaries, or all"),
		OP_VALUE("vmlinux", '\0', args->values[OP_SET_VMLINUX], "FILE",
			 "the kernel's image, for annotating it"),
		OP_SWITCH("no-vmlinux", '\0', args->no_vmlinux,
			  "forget it; kernel functions are still named"),
		OP_VALUE("kernel-range", '\0', args->values[OP_SET_KERNEL_RANGE], "START,END",
			 "name only this part of the kernel (hex)"),
		OP_VALUE("buffer-size", '\0', args->values[OP_SET_BUFFER_SIZE], "N",
			 "samples in the daemon's queue; 0 chooses"),
		OP_VALUE("cpu-buffer-size", '\0', args->values[OP_SET_CPU_BUFFER_SIZE], "N",
			 "samples in each CPU's ring; 0 chooses"),
		OP_VALUE("buffer-watershed", '\0', args->values[OP_SET_BUFFER_WATERSHED], "N",
			 "empty a ring when it has room for only N"),
		OP_VALUE("read-group", '\0', args->values[OP_SET_READ_GROUP], "GROUP",
			 "let this group read the session, or none"),
		OP_VALUE("window", '\0', args->values[OP_SET_WINDOW], "SECONDS",
			 "the resolution in time (10)"),
		OP_VALUE("max-size", '\0', args->values[OP_SET_MAX_SIZE], "SIZE",
			 "bound the directory (1G), or none"),
		OP_VALUE("retain", '\0', args->values[OP_SET_RETAIN], "TIME",
			 "remove older samples (14d), or none"),
		OP_VALUE("precise", '\0', args->values[OP_SET_PRECISE], "N",
			 "insist on this precision, from 0 to 3"),
		OP_VALUE("data-addresses", '\0', args->values[OP_SET_DATA_ADDRESSES], "[=no]",
			 "record what data each sample touched"),
		OP_VALUE("branches", '\0', args->values[OP_SET_BRANCHES], "[=no]",
			 "record the last taken branches, for opfdo"),
		OP_ALIAS("xen", POPT_ARG_ARGV, args->unsupported),
		OP_ALIAS("active-domains", POPT_ARG_ARGV, args->unsupported),
		OP_ALIAS("s390hwsampbufsize", POPT_ARG_ARGV, args->unsupported),
		POPT_TABLEEND
	};

	return op_memdup(settings, sizeof settings);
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
	OP_AUTO_FREE struct poptOption *settings = settings_table(&args);
	struct poptOption others[] = {
		OP_PLACE_OPTIONS(args.place, OP_DAEMON_SESSION_DIR),
		OP_VALUE("verbose", 'V', args.verbose, "[=LIST]",
			 "log each window; only with a start"),
		POPT_TABLEEND,
	};
	const struct poptOption options[] = { { NULL, '\0', POPT_ARG_INCLUDE_TABLE, actions, 0,
						"Actions, one in each call:", NULL },
					      { NULL, '\0', POPT_ARG_INCLUDE_TABLE, settings, 0,
						"Settings, kept in the session directory:", NULL },
					      { NULL, '\0', POPT_ARG_INCLUDE_TABLE, others, 0,
						"Other flags:", NULL },
					      POPT_TABLEEND };
	OP_AUTO_LIST struct op_list words = { 0 };

	if (argc == 1) {
		op_cli_print_help(&opctl_tool, options, stderr);
		return NULL;
	}
	op_cli_default_value(argc, argv, "--verbose", "--verbose=all");
	op_cli_default_value(argc, argv, "--data-addresses", "--data-addresses=yes");
	op_cli_default_value(argc, argv, "--branches", "--branches=yes");
	op_cli_default_value(argc, argv, "-V", "--verbose=all");

	struct op_error *err = op_cli_parse(&opctl_tool, argc, argv, options, &words);

	if (!err)
		err = interpret(command, &args, &words);
	op_cli_free_values(options);
	return err;
}

void command_deinit(struct command *command)
{
	free(command->session_dir);
	free(command->save_name);
	free(command->mark);
	op_settings_deinit(&command->given);
}
