#include "libcli/watch.h"

#include "libcli/cli.h"
#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/program.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static struct op_error *fork_child(struct op_watch *watch, const struct op_list *command,
				   const sigset_t *mask)
{
	OP_AUTO_FREE char **argv = op_alloc(command->len + 1, sizeof *argv);
	int pair[2];
	char go;

	memcpy(argv, command->at, command->len * sizeof *argv);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ||
	    (watch->child = fork()) < 0) {
		watch->child = 0;
		return op_fail_errno("cannot start %s", argv[0]);
	}
	close(pair[watch->child ? 1 : 0]);
	watch->socket = pair[0];
	if (watch->child)
		return NULL;
	if (read(pair[1], &go, 1) == 1) {
		sigprocmask(SIG_SETMASK, mask, NULL);
		send(pair[1], &(int){ op_exec(argv) }, sizeof(int), MSG_NOSIGNAL);
	}
	_exit(OP_NOT_FOUND);
}

struct op_error *op_watch_begin(struct op_watch *watch, const struct op_list *command)
{
	static const int numbers[] = {
		SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD
	};
	sigset_t watched, before;

	sigemptyset(&watched);
	for (size_t i = 0; i < OP_LEN(numbers); i++)
		sigaddset(&watched, numbers[i]);
	sigprocmask(SIG_BLOCK, &watched, &before);
	watch->signals = signalfd(-1, &watched, SFD_CLOEXEC);
	if (watch->signals < 0)
		return op_fail_errno("cannot watch for signals");
	if (command->len) {
		OP_TRY(op_steering_open(&watch->steering));
		OP_TRY(fork_child(watch, command, &before));
	}
	signal(SIGCHLD, SIG_DFL); /* If SIGCHLD were ignored, the command's status would be lost. */
	signal(SIGPIPE, SIG_IGN);
	return NULL;
}

static const char *remedy_for_exec(int errnum, const char *name)
{
	if (errnum == ENOEXEC)
		return "it is damaged, or built for another kind of machine; build it for this one";
	return strchr(name, '/') ? "check its name and permissions, and a script's first line"
				 : "check its name; a program in this directory needs ./ before it";
}

struct op_error *op_watch_release(struct op_watch *watch, const char *name)
{
	int errnum;

	send(watch->socket, "", 1, MSG_NOSIGNAL);
	if (read(watch->socket, &errnum, sizeof errnum) != sizeof errnum) {
		/* A successful exec closed the other end. */
		op_close_at(&watch->socket);
		return NULL;
	}
	watch->status = errnum == ENOENT ? OP_NOT_FOUND : OP_CANNOT_RUN;
	errno = errnum;
	return op_remedy(op_fail_errno("cannot run %s", name), "%s", remedy_for_exec(errnum, name));
}

static bool have_all_ended(const struct op_pids *processes)
{
	for (size_t i = 0; processes && i < processes->len; i++)
		if (op_proc_is_alive((uint32_t)processes->at[i]))
			return false;
	return processes && processes->len;
}

static void stop_command(struct op_watch *watch)
{
	if (!watch->was_stopped && !watch->has_ended)
		kill(watch->child, SIGTERM);
	watch->was_stopped = true;
}

bool op_watch_continues(struct op_watch *watch, int timeout_ms, const struct op_steered *steered)
{
	uint64_t now_ns = op_now_ns();
	struct signalfd_siginfo info;

	if (!watch->due_ns)
		watch->due_ns = watch->duration_ns ? now_ns + watch->duration_ns : UINT64_MAX;
	if (now_ns < watch->due_ns && !have_all_ended(watch->processes))
		timeout_ms =
			(int)OP_MIN((uint64_t)timeout_ms, (watch->due_ns - now_ns) / OP_MS + 1);
	else if (watch->child)
		stop_command(watch);
	else
		return false;
	if (op_steering_serve(&watch->steering, watch->signals, timeout_ms, steered) ||
	    read(watch->signals, &info, sizeof info) != sizeof info)
		return true;
	if (!watch->child)
		return info.ssi_signo == SIGCHLD;
	watch->has_ended =
		wait4(watch->child, &watch->status, WNOHANG, &watch->usage) == watch->child;
	if (watch->has_ended && watch->was_stopped && WIFSIGNALED(watch->status) &&
	    WTERMSIG(watch->status) == SIGTERM)
		watch->status = 0;
	if (watch->has_ended)
		return false;
	/*
	 * A signal from the terminal has already reached the command. The exception is a hangup,
	 * which only the session's leader gets.
	 */
	if (info.ssi_signo != SIGCHLD &&
	    (info.ssi_code != SI_KERNEL || (info.ssi_signo == SIGHUP && getsid(0) == getpid())))
		kill(watch->child, (int)info.ssi_signo);
	return true;
}

bool op_watch_was_resumed(const struct op_watch *watch, const char *tool)
{
	if (!watch->steering.has_resumed)
		op_say(stderr,
		       "%s: warning: nothing was measured: the command never called "
		       "opscope_resume(). Leave --paused out",
		       tool);
	return watch->steering.has_resumed;
}

void op_watch_end(struct op_watch *watch)
{
	op_control_close(&watch->steering.server, -1);
	op_close_at(&watch->signals);
	if (watch->child && watch->socket < 0 && watch->is_timer)
		stop_command(watch);
	if (!watch->child || watch->socket < 0)
		return;
	op_close_at(&watch->socket);
	waitpid(watch->child, NULL, 0);
}

static bool is_a_crash(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGABRT || number == SIGKILL;
}

int op_watch_finish(const struct op_tool *tool, struct op_error *err, int status)
{
	sigset_t others;

	if (op_cli_finish(tool, err))
		return status == OP_CANNOT_RUN || status == OP_NOT_FOUND ? status : EXIT_FAILURE;
	if (!WIFSIGNALED(status))
		return WEXITSTATUS(status);
	if (is_a_crash(WTERMSIG(status))) {
		OP_AUTO_FREE char *ending = op_describe_status(status);

		op_say(stderr, "%s: warning: the command %s", tool->name, ending);
	}
	/*
	 * A shell leaves a loop only if its command died of the signal; an exit status is not
	 * enough.
	 */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	signal(WTERMSIG(status), SIG_DFL);
	sigfillset(&others);
	sigdelset(&others, WTERMSIG(status));
	sigprocmask(SIG_SETMASK, &others, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
