#include "libutil/program.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <errno.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEWEST_LLVM 60
#define MOST_LAST_WORDS 400

static int spawn(pid_t *child, const char *const *argv, const int streams[3])
{
	posix_spawn_file_actions_t actions;

	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 3; i++)
		posix_spawn_file_actions_adddup2(&actions, streams[i], i);
	int code = posix_spawnp(child, argv[0], &actions, NULL, (char *const *)argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	return code;
}

/* The streams are files in memory, so neither side ever waits for the other. */
struct op_error *op_run(struct op_run *run)
{
	OP_AUTO_CLOSE int in = op_memory_file(run->input.at, run->input.left);
	OP_AUTO_CLOSE int out = memfd_create("out", MFD_CLOEXEC);
	OP_AUTO_CLOSE int err = memfd_create("err", MFD_CLOEXEC);
	uint64_t start_ns = op_now_ns();
	pid_t child;

	if (in < 0 || out < 0 || err < 0 || lseek(in, 0, SEEK_SET) ||
	    fcntl(out, F_SETFL, O_APPEND) || fcntl(err, F_SETFL, O_APPEND) ||
	    (errno = spawn(&child, run->argv, (int[]){ in, out, err })))
		return op_fail_errno("cannot run %s", run->argv[0]);
	while (waitpid(child, &run->status, 0) < 0)
		if (errno != EINTR)
			return op_fail_errno("cannot wait for %s", run->argv[0]);
	run->real_ns = op_now_ns() - start_ns;
	lseek(out, 0, SEEK_SET);
	lseek(err, 0, SEEK_SET);
	OP_TRY(op_wrap(op_read_fd(out, OP_MOST_OUTPUT, &run->out), "the output of %s",
		       run->argv[0]));
	return op_wrap(op_read_fd(err, OP_MOST_OUTPUT, &run->err), "the messages of %s",
		       run->argv[0]);
}

char *op_describe_status(int status)
{
	return WIFSIGNALED(status) ? op_format("was ended by signal %d (%s)", WTERMSIG(status),
					       strsignal(WTERMSIG(status)))
				   : op_format("exited with status %d", WEXITSTATUS(status));
}

struct op_error *op_run_to_success(struct op_run *run)
{
	OP_TRY(op_run(run));
	if (!run->status)
		return NULL;
	OP_AUTO_FREE char *ending = op_describe_status(run->status);
	char *said = op_trim(op_buffer_text(&run->err));

	said += strlen(said) - OP_MIN(strlen(said), MOST_LAST_WORDS);
	for (char *at = said; (at = strpbrk(at, "\n\t"));)
		*at = ' ';
	return op_fail("%s %s%s%s", op_base_name(run->argv[0]), ending, *said ? ": " : "", said);
}

void op_run_deinit(struct op_run *run)
{
	free(run->out.at);
	free(run->err.at);
}

/* Frees `path`. */
static char *if_runnable(char *path)
{
	char *real = path && *path == '/' && !access(path, X_OK) ? op_absolute_path(path) : NULL;

	free(path);
	return real;
}

char *op_find_llvm(const char *name)
{
	OP_AUTO_FREE char *given =
		getenv("OPSCOPE_LLVM") ? op_absolute_path(getenv("OPSCOPE_LLVM")) : NULL;
	char *found = NULL;

	if (given)
		return if_runnable(op_format("%s/%s", given, name));
	for (int version = NEWEST_LLVM; version && !found; version--)
		found = if_runnable(op_format("/usr/lib/llvm-%d/bin/%s", version, name));
	return found ? found : if_runnable(op_program_path(name));
}
