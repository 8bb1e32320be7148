#include "libutil/program.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define USUAL_PATH "/bin:/usr/bin" /* what execvp searches if PATH is not set */
#define NEWEST_LLVM 60
#define MOST_QUOTED_BYTES 400

static const int exit_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };

static bool is_ignored(int number)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
}

void op_block_exit_signals(bool blocks)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD); /* `wait_for` takes it with sigtimedwait. */
	for (size_t i = 0; i < OP_LEN(exit_signals); i++)
		if (!blocks || !is_ignored(exit_signals[i]))
			sigaddset(&set, exit_signals[i]);
	sigprocmask(blocks ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

static bool has_exit_signal(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < OP_LEN(exit_signals); i++)
		if (sigismember(&pending, exit_signals[i]))
			return true;
	return false;
}

static int spawn(pid_t *child, const struct op_run *run, const int streams[3])
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes,
				 POSIX_SPAWN_SETSIGMASK | (run->limit_ns ? POSIX_SPAWN_SETSID : 0));
	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i < 3; i++)
		posix_spawn_file_actions_adddup2(&actions, streams[i], i);
	int code = posix_spawnp(child, run->argv[0], &actions, &attributes,
				(char *const *)run->argv, environ);

	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return code;
}

/* Waits for the child. Returns 0, or an errno that says why it was killed or not waited for. */
static int wait_for(struct op_run *run, pid_t child, const int streams[3], uint64_t start_ns)
{
	sigset_t changes;
	int reason = 0;

	sigemptyset(&changes);
	sigaddset(&changes, SIGCHLD);
	for (pid_t got;
	     (got = waitpid(child, &run->status, run->limit_ns && !reason ? WNOHANG : 0)) <= 0;) {
		if (got && errno != EINTR)
			return errno;
		if (got)
			continue;
		if (has_exit_signal())
			reason = EINTR;
		else if (op_now_ns() - start_ns > run->limit_ns)
			reason = ETIMEDOUT;
		else if ((uint64_t)OP_MAX(lseek(streams[1], 0, SEEK_END),
					  lseek(streams[2], 0, SEEK_END)) > OP_MOST_OUTPUT)
			reason = EFBIG;
		if (reason)
			kill(-child, SIGKILL);
		else
			sigtimedwait(&changes, NULL, &(struct timespec){ .tv_nsec = 100 * OP_MS });
	}
	return reason;
}

/* The streams are files in memory, so neither side ever waits for the other. */
struct op_error *op_run(struct op_run *run)
{
	OP_AUTO_CLOSE int in = op_memory_file(run->input.at, run->input.left);
	OP_AUTO_CLOSE int out = memfd_create("out", MFD_CLOEXEC);
	OP_AUTO_CLOSE int err = memfd_create("err", MFD_CLOEXEC);
	const int streams[] = { in, out, err };
	uint64_t start_ns = op_now_ns();
	pid_t child;

	if (in < 0 || out < 0 || err < 0 || lseek(in, 0, SEEK_SET) ||
	    fcntl(out, F_SETFL, O_APPEND) || fcntl(err, F_SETFL, O_APPEND) ||
	    (errno = spawn(&child, run, streams)))
		return op_fail_errno("cannot run %s", run->argv[0]);
	int reason = wait_for(run, child, streams, start_ns);

	if (reason)
		return op_fail_as(reason, "it %s",
				  reason == EINTR	? "was interrupted"
				  : reason == ETIMEDOUT ? "did not end in time"
				  : reason == EFBIG	? "printed more than 1 GB"
							: "could not be waited for");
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
	return run->status ? op_explain_run(run, op_base_name(run->argv[0])) : NULL;
}

struct op_error *op_explain_run(struct op_run *run, const char *subject)
{
	OP_AUTO_FREE char *ending = op_describe_status(run->status);
	OP_AUTO_FREE char *all = op_strdup(op_buffer_text(&run->err));
	char *said = op_trim(all);

	char *cut = said + strlen(said) - OP_MIN(strlen(said), MOST_QUOTED_BYTES);

	said = cut > said && strchr(cut, '\n') ? strchr(cut, '\n') + 1 : cut;
	for (char *at = said; (at = strpbrk(at, "\n\t"));)
		*at = ' ';
	return op_fail("%s %s%s%s", subject, ending, *said ? ": " : "", said);
}

void op_run_deinit(struct op_run *run)
{
	free(run->out.at);
	free(run->err.at);
}

/* Returns `path` if it names an executable file. Otherwise frees it and returns NULL. */
static char *if_runnable(char *path)
{
	struct stat info;
	if (!access(path, X_OK) && !stat(path, &info) && S_ISREG(info.st_mode))
		return path;
	free(path);
	return NULL;
}

static char *find_program(const char *command)
{
	const char *given = getenv("PATH");
	OP_AUTO_FREE char *folders = op_strdup(given ? given : USUAL_PATH);
	char *found = NULL;

	if (strchr(command, '/'))
		return if_runnable(op_strdup(command));
	for (char *rest = folders; rest && !found;) {
		const char *folder = strsep(&rest, ":");

		found = if_runnable(op_format("%s/%s", *folder ? folder : ".", command));
	}
	return found;
}

char *op_program_path(const char *command)
{
	OP_AUTO_FREE char *found = find_program(command);

	return op_absolute_path(found ? found : command);
}

static bool file_starts_with(const char *path, const char *magic)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	char start[SELFMAG + 1] = "";

	return fd >= 0 && op_read_at(fd, start, SELFMAG, 0) && op_starts_with(start, magic);
}

bool op_is_program_file(const char *path)
{
	return file_starts_with(path, ELFMAG) || file_starts_with(path, "#!");
}

int op_exec(char *const *argv)
{
	OP_AUTO_FREE char *found = find_program(argv[0]);

	if (found && file_starts_with(found, ELFMAG) && execv(found, argv) && errno == ENOEXEC)
		return ENOEXEC;
	execvp(argv[0], argv);
	return errno;
}

static char *find_llvm(const char *name)
{
	OP_AUTO_FREE char *given =
		getenv("OPSCOPE_LLVM") ? op_absolute_path(getenv("OPSCOPE_LLVM")) : NULL;
	char *found = NULL;

	if (given)
		return if_runnable(op_format("%s/%s", given, name));
	for (int version = NEWEST_LLVM; version && !found; version--)
		found = if_runnable(op_format("/usr/lib/llvm-%d/bin/%s", version, name));
	return found ? found : find_program(name);
}

char *op_find_llvm(const char *name)
{
	OP_AUTO_FREE char *found = find_llvm(name);

	return found ? op_absolute_path(found) : NULL;
}
