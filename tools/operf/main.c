/* operf: profiles one command, one process or the whole machine, with no daemon. */
#include "tools/operf/operf.h"

#include "libcli/setting_flags.h"
#include "libcli/watch.h"

static const struct op_tool tool = {
	.name = "operf",
	.synopsis =
		"[FLAG]... COMMAND [ARGUMENT]... | --pid=PIDS [COMMAND] | --system-wide [COMMAND]",
	.examples = "  operf ./server --selftest && opreport --symbols\n"
		    "  operf --callgraph make -j8 && opreport --tree -t 1\n"
		    "  sudo operf --callgraph --pid=1234 --duration=30\n",
	.has_command = true,
};

struct flags {
	int system_wide, by_thread, by_cpu, append, lazy, paused, quiet;
	char **pid, **duration, **verbose;
	struct op_place_args place;
	struct op_setting_flags settings;
};

static struct op_error *choose_target(const struct flags *flags, struct job *job)
{
	if (flags->pid ? flags->system_wide : !flags->system_wide && !job->command.len)
		return op_remedy(op_fail(flags->pid ? "there is more than one thing to profile"
						    : "there is nothing to profile"),
				 "give a command, --system-wide or --pid=PID; after those two, a "
				 "command sets how long to record");
	if (flags->settings.is_bare[OP_SET_CALLGRAPH] && job->command.len &&
	    op_parse_u64(*job->command.at, &(uint64_t){ 0 }))
		return op_remedy(op_fail("'%s' stands for the command, and looks like a depth",
					 *job->command.at),
				 "write --callgraph=%s", *job->command.at);
	OP_TRY(op_cli_processes(flags->pid, &job->pids));
	job->pid = flags->system_wide ? -1 : job->pids.len ? *job->pids.at : 0;
	return op_cli_duration(flags->duration, &job->duration_ns);
}

static void take_settings(const struct flags *flags, struct op_settings *settings)
{
	OP_AUTO_FREE char *separate = op_format("kernel%s%s", flags->by_thread ? ",thread" : "",
						flags->by_cpu ? ",cpu" : "");

	for (enum op_setting_id id = 0; id < OP_SETTING_COUNT; id++) {
		OP_AUTO_FREE char *value = op_setting_flags_value(&flags->settings, id);

		op_settings_set(settings, id, value);
	}
	op_settings_set(settings, OP_SET_SEPARATE, separate);
	if (!settings->values[OP_SET_CALLGRAPH] &&
	    (settings->values[OP_SET_UNWIND] || settings->values[OP_SET_STACK_SIZE]))
		op_settings_set(settings, OP_SET_CALLGRAPH, OP_TEXT_OF(OP_USUAL_DEPTH));
}

static struct op_error *interpret(const struct flags *flags, struct job *job)
{
	OP_TRY(choose_target(flags, job));
	OP_TRY(op_check_topics(flags->verbose));
	take_settings(flags, &job->settings);
	OP_TRY(op_cli_own_session_dir(&flags->place, &job->session_dir));
	if (flags->paused && job->pid)
		return op_remedy(op_fail("--paused needs a command, to call opscope_resume(), and "
					 "no other target"),
				 "leave it out");
	job->starts_paused = flags->paused;
	job->append = flags->append;
	job->verbose = flags->verbose;
	job->is_quiet = flags->quiet;
	return NULL;
}

int main(int argc, char **argv)
{
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("pid", 'p', flags.pid, "PIDS",
			 "profile running processes, until Ctrl-C or while a command runs"),
		OP_DURATION_OPTION(flags.duration),
		OP_SWITCH("system-wide", 's', flags.system_wide,
			  "profile the whole machine, while any command runs; needs root"),
		OP_INCLUDE(flags.settings.options, NULL),
		OP_SWITCH("paused", '\0', flags.paused, "wait for the command's opscope_resume()"),
		OP_SWITCH("separate-thread", 't', flags.by_thread,
			  "keep each thread's samples apart"),
		OP_SWITCH("separate-cpu", 'c', flags.by_cpu, "keep each CPU's samples apart"),
		OP_OWN_PLACE_OPTIONS(flags.place),
		OP_SWITCH("append", 'a', flags.append, "add to the current samples"),
		OP_SWITCH("lazy-conversion", 'l', flags.lazy, "accepted, and does nothing"),
		OP_SWITCH("quiet", 'q', flags.quiet, "print only warnings and errors"),
		OP_VALUE("verbose", 'V', flags.verbose, "LIST",
			 "describe each window; LIST is 'all'"),
		POPT_TABLEEND
	};
	struct job job = { 0 };
	int status = 0;

	op_setting_flags_init(&flags.settings, OP_FOR_OPERF, argc, argv);

	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &job.command);

	if (!err)
		err = interpret(&flags, &job);
	if (!err)
		err = record(&job, &status);
	op_list_deinit(&job.command);
	free(job.pids.at);
	op_settings_deinit(&job.settings);
	op_cli_free_values(options);
	op_setting_flags_deinit(&flags.settings);
	return op_watch_finish(&tool, err, status);
}
