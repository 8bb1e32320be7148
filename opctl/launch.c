/* Starts the daemon in the background, and waits for its report that it is ready. */
#include "opctl/opctl.h"

#include "libctl/control.h"
#include "libutil/file.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define READY_FD 3

/*
 * Execs the daemon with none of the caller's descriptors. If the daemon kept a pipe open, `opctl
 * --start | cat` would hang.
 */
static void become_daemon(char *const *argv, int ready)
{
	OP_AUTO_LIST struct op_list open_fds = { 0 };
	int null = open("/dev/null", O_RDWR);

	ready = fcntl(ready, F_DUPFD, READY_FD + 1);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	dup2(ready, READY_FD);
	op_failed(op_list_dir(AT_FDCWD, "/proc/self/fd", &open_fds));
	OP_EACH (name, open_fds)
		if (strtol(*name, NULL, 10) > READY_FD)
			close((int)strtol(*name, NULL, 10));
	signal(SIGCHLD, SIG_DFL);
	execv(argv[0], argv);
	op_control_send(READY_FD,
			op_remedy(op_fail_errno("cannot run %s", argv[0]), "install opscope again"),
			NULL);
}

struct op_error *launch_daemon(const struct op_session *session, bool paused, bool verbose)
{
	OP_AUTO_LIST struct op_list argv = { 0 };
	int pair[2];

	OP_PUSH(argv, op_sibling_program("opscoped"));
	OP_PUSH(argv, op_format("--session-dir=%s", session->path));
	OP_PUSH(argv, op_format("--ready-fd=%d", READY_FD));
	if (paused)
		op_list_add(&argv, "--paused");
	if (verbose)
		op_list_add(&argv, "--verbose");
	OP_PUSH(argv, NULL);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
		return op_fail_errno("cannot start the daemon");
	OP_AUTO_CLOSE int ours = pair[0];
	OP_AUTO_CLOSE int theirs = pair[1];

	fflush(stdout);
	pid_t child = fork();

	if (child < 0)
		return op_fail_errno("cannot start the daemon");
	if (!child) {
		setsid();
		if (!fork())
			become_daemon(argv.at, theirs);
		_exit(EXIT_FAILURE);
	}
	op_close_at(&theirs);
	waitpid(child, NULL, 0);
	return op_wrap(op_control_receive(ours, DAEMON_TIMEOUT_MS, NULL),
		       "the daemon did not start");
}
