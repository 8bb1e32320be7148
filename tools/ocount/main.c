/* ocount: counts events in a command, in running tasks, or on CPUs. */
#include "tools/ocount/ocount.h"

#include "libcli/watch.h"

int main(int argc, char **argv)
{
	struct job job = { 0 };
	int status = 0;
	struct op_error *err = job_parse(&job, argc, argv);

	if (!err)
		err = job_run(&job, &status);
	job_deinit(&job);
	return op_watch_finish(&ocount_tool, err, status);
}
