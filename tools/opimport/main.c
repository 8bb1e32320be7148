/* opimport: turns a perf recording into a session. */
#include "libcli/cli.h"
#include "libutil/file.h"
#include "tools/opimport/import.h"

#include <unistd.h>

static const struct op_tool tool = {
	.name = "opimport",
	.synopsis = "[FLAG]... FILE",
	.examples = "  opimport perf.data && opreport --symbols\n"
		    "  perf record -o - ./server | opimport -\n",
};

static struct op_error *run(struct import_job *job, const struct op_list *words)
{
	if (words->len != 1)
		return op_remedy(
			op_fail(words->len ? "only one file can be imported at a time"
					   : "there is no file to import"),
			"give one perf.data file, or - for standard input; --append adds another");
	bool is_input = !strcmp(words->at[0], "-");
	OP_AUTO_CLOSE int fd =
		is_input ? dup(STDIN_FILENO) : open(words->at[0], O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return op_remedy(op_fail_errno("cannot open %s", words->at[0]),
				 "give a perf.data file that you may read");
	struct stat info;

	if (!fstat(fd, &info) && S_ISDIR(info.st_mode))
		return op_remedy(op_fail("%s is a directory", words->at[0]),
				 "if perf record --threads made it, join its parts first: perf "
				 "inject -i DIRECTORY -o perf.data");
	if (isatty(fd))
		return op_remedy(op_fail("the input is a terminal"),
				 "pipe perf record -o - into it");
	job->fd = fd;
	job->name = is_input ? "the standard input" : words->at[0];
	op_raise_limits();
	return import_recording(job);
}

int main(int argc, char **argv)
{
	struct op_place_args place = { 0 };
	int append = 0, by_thread = 0, by_cpu = 0;
	const struct poptOption options[] = {
		OP_OWN_PLACE_OPTIONS(place),
		OP_SWITCH("append", 'a', append, "add to the current samples"),
		OP_SWITCH("separate-thread", 't', by_thread, "keep each thread's samples apart"),
		OP_SWITCH("separate-cpu", 'c', by_cpu, "keep each CPU's samples apart"),
		POPT_TABLEEND,
	};
	OP_AUTO_LIST struct op_list words = { 0 };
	struct op_error *err = op_cli_parse(&tool, argc, argv, options, &words);
	struct import_job job = {

		.append = append,
		.separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL |
			    (by_thread ? OP_SEPARATE_THREAD : 0) | (by_cpu ? OP_SEPARATE_CPU : 0),
	};

	if (!err)
		err = op_cli_own_session_dir(&place, &job.session_dir);
	if (!err)
		err = run(&job, &words);
	op_cli_free_values(options);
	return op_cli_finish(&tool, err);
}
