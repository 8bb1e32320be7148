#include "tools/operf/child.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_RUN = 126, NOT_FOUND = 127 };

struct op_error *child_fork(struct child *child, const struct op_list *command,
			    const sigset_t *signals)
{
	OP_AUTO_FREE char **argv = op_alloc(command->len + 1, sizeof *argv);
	int pair[2];
	char go;

	memcpy(argv, command->at, command->len * sizeof *argv);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ||
	    (child->pid = fork()) < 0) {
		child->pid = 0;
		return op_fail_errno("cannot start %s", argv[0]);
	}
	close(pair[child->pid ? 1 : 0]);
	child->socket = pair[0];
	if (child->pid)
		return NULL;
	if (read(pair[1], &go, 1) == 1) {
		sigprocmask(SIG_SETMASK, signals, NULL);
		execvp(argv[0], argv);
		send(pair[1], &(int){ errno }, sizeof(int), MSG_NOSIGNAL);
	}
	_exit(NOT_FOUND);
}

struct op_error *child_release(struct child *child, const char *name, int *status)
{
	int errnum;

	send(child->socket, "", 1, MSG_NOSIGNAL);
	if (read(child->socket, &errnum, sizeof errnum) != sizeof errnum) { /* the exec closed it */
		op_close_at(&child->socket);
		return NULL;
	}
	*status = errnum == ENOENT ? NOT_FOUND : CANNOT_RUN;
	errno = errnum;
	return op_remedy(
		op_fail_errno("cannot run %s", name),
		strchr(name, '/')
			? "check its name and permissions, and a script's first line"
			: "check its name; a program in this directory needs ./ before it");
}

void child_abandon(struct child *child)
{
	if (!child->pid || child->socket < 0)
		return;
	op_close_at(&child->socket);
	waitpid(child->pid, NULL, 0);
}
