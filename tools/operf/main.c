/* operf: profiles one command, one process or the whole machine, with no daemon. */
#include "tools/operf/operf.h"

#include "libcli/watch.h"
#include "libutil/file.h"

static const struct op_tool tool = {
	.name = "operf",
	.synopsis = "[FLAG]... COMMAND [ARGUMENT]... | --pid=PID | --system-wide [COMMAND]",
	.examples = "  operf ./server --selftest && opreport --symbols\n"
		    "  operf --callgraph make -j8 && opreport --tree -t 1\n"
		    "  sudo operf --callgraph --pid=1234        until Ctrl-C\n",
	.has_command = true,
};

struct flags {
	int system_wide, call_graph, by_thread, by_cpu, append, lazy, paused, data, branches;
	char **pid, **verbose;
	struct op_place_args place;
	char **values[OP_SETTING_COUNT];
};

static struct op_error *choose_target(const struct flags *flags, struct job *job)
{
	if ((flags->system_wide || job->command.len) == !!flags->pid)
		return op_remedy(op_fail(flags->pid ? "there is more than one thing to profile"
						    : "there is nothing to profile"),
				 "give a command, --system-wide or both; or --pid=PID alone");
	if (flags->call_graph && job->command.len &&
	    op_parse_u64(*job->command.at, &(uint64_t){ 0 }))
		return op_remedy(op_fail("'%s' stands for the command, and looks like a depth",
					 *job->command.at),
				 "write --callgraph=%s", *job->command.at);
	job->pid = flags->system_wide ? -1 : 0;
	return flags->pid ? op_cli_process(op_last_value(flags->pid), &job->pid) : NULL;
}

static struct op_error *interpret(const struct flags *flags, struct job *job)
{
	OP_AUTO_FREE char *separate = op_format("kernel%s%s", flags->by_thread ? ",thread" : "",
						flags->by_cpu ? ",cpu" : "");
	OP_AUTO_FREE char *events = op_join_values(flags->values[OP_SET_EVENT]);
	OP_AUTO_FREE char *vmlinux =
		flags->values[OP_SET_VMLINUX]
			? op_absolute_path(op_last_value(flags->values[OP_SET_VMLINUX]))
			: NULL;
	bool wants_stacks = flags->call_graph || flags->values[OP_SET_UNWIND] ||
			    flags->values[OP_SET_STACK_SIZE];

	OP_TRY(choose_target(flags, job));
	OP_TRY(op_check_topics(flags->verbose));
	for (enum op_setting i = 0; i < OP_SETTING_COUNT; i++)
		op_settings_set(&job->settings, i, op_last_value(flags->values[i]));
	op_settings_set(&job->settings, OP_SET_EVENT, events);
	op_settings_set(&job->settings, OP_SET_VMLINUX, vmlinux);
	op_settings_set(&job->settings, OP_SET_SEPARATE, separate);
	if (wants_stacks && !flags->values[OP_SET_CALLGRAPH])
		op_settings_set(&job->settings, OP_SET_CALLGRAPH, OP_TEXT_OF(OP_USUAL_DEPTH));
	OP_TRY(op_cli_own_session_dir(&flags->place, &job->session_dir));
	if (flags->paused && job->pid)
		return op_remedy(op_fail("--paused needs a command, to call opscope_resume(), and "
					 "no other target"),
				 "leave it out");
	op_settings_set(&job->settings, OP_SET_DATA_ADDRESSES, flags->data ? "yes" : NULL);
	op_settings_set(&job->settings, OP_SET_BRANCHES, flags->branches ? "yes" : NULL);
	job->starts_paused = flags->paused;
	job->append = flags->append;
	job->verbose = flags->verbose;
	return NULL;
}

int main(int argc, char **argv)
{
	struct flags flags = { 0 };
	const struct poptOption options[] = {
		OP_VALUE("pid", 'p', flags.pid, "PID", "profile a running process, until Ctrl-C"),
		OP_SWITCH("system-wide", 's', flags.system_wide,
			  "profile the whole machine, while any command runs; needs root"),
		OP_VALUE("events", 'e', flags.values[OP_SET_EVENT], "LIST",
			 "NAME[:COUNT[:MASK[:KERNEL[:USER]]]]; also --event"),
		OP_ALIAS("event", POPT_ARG_ARGV, flags.values[OP_SET_EVENT]),
		OP_VALUE("frequency", 'F', flags.values[OP_SET_FREQUENCY], "HZ",
			 "samples a second, for events with no count"),
		OP_SWITCH("callgraph", 'g', flags.call_graph,
			  "record call stacks; =DEPTH limits them"),
		OP_SWITCH_VALUE("callgraph", flags.values[OP_SET_CALLGRAPH]),
		OP_VALUE("unwind", '\0', flags.values[OP_SET_UNWIND], "HOW",
			 "dwarf, or fp for frame pointers; implies -g"),
		OP_VALUE("stack-size", '\0', flags.values[OP_SET_STACK_SIZE], "SIZE",
			 "how much stack to unwind from (32K); implies -g"),
		OP_VALUE("precise", '\0', flags.values[OP_SET_PRECISE], "N",
			 "insist on this precision, from 0 to 3"),
		OP_SWITCH("data-addresses", '\0', flags.data,
			  "record what data each sample touched"),
		OP_SWITCH("branches", '\0', flags.branches,
			  "record the last taken branches, for opfdo"),
		OP_VALUE("window", '\0', flags.values[OP_SET_WINDOW], "SECONDS",
			 "the resolution in time (10)"),
		OP_SWITCH("paused", '\0', flags.paused, "wait for the command's opscope_resume()"),
		OP_SWITCH("separate-thread", 't', flags.by_thread,
			  "keep each thread's samples apart"),
		OP_SWITCH("separate-cpu", 'c', flags.by_cpu, "keep each CPU's samples apart"),
		OP_OWN_PLACE_OPTIONS(flags.place),
		OP_SWITCH("append", 'a', flags.append, "add to the current samples"),
		OP_VALUE("vmlinux", 'k', flags.values[OP_SET_VMLINUX], "FILE",
			 "the kernel's image, for annotating it"),
		OP_SWITCH("lazy-conversion", 'l', flags.lazy, "accepted, and does nothing"),
		OP_VALUE("verbose", 'V', flags.verbose, "LIST",
			 "describe each window; LIST is 'all'"),
		POPT_TABLEEND
	};
	struct job job = { 0 };
	int status = 0;
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &job.command);

	if (!err)
		err = interpret(&flags, &job);
	if (!err)
		err = record(&job, &status);
	op_list_deinit(&job.command);
	op_settings_deinit(&job.settings);
	op_cli_free_values(options);
	return op_watch_finish(&tool, err, status);
}
