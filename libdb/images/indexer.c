#include "libdb/images/indexer.h"

#include "libdb/images/names.h"
#include "libutil/file.h"
#include "libutil/helper.h"
#include "libutil/program.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELPER "opscope-index"
/* The helper limits its own CPU time. This limit is for a machine too busy to run it. */
#define MOST_WAIT_NS OP_MINUTE
#define POLL_MS 200
#define READ_BYTES (64 * OP_KIB)
#define MOST_TRIES 3

static bool is_stopped(pid_t helper)
{
	siginfo_t info = { 0 };

	return !waitid(P_PID, (id_t)helper, &info, WSTOPPED | WNOHANG) && info.si_pid;
}

/* Reads until the helper closes its output. The errnum is EINTR if another try may work. */
static struct op_error *collect(int output, pid_t helper, struct op_buffer *index)
{
	uint64_t end_ns = op_now_ns() + MOST_WAIT_NS;

	for (index->len = 0; index->len <= OP_MOST_INDEX_BYTES;) {
		if (op_now_ns() >= end_ns)
			return op_fail_as(ETIMEDOUT, HELPER " took too long");
		if (poll(&(struct pollfd){ output, POLLIN, 0 }, 1, POLL_MS) <= 0) {
			if (is_stopped(helper))
				return op_fail_as(EINTR, HELPER " was stopped");
			continue;
		}
		OP_RESERVE(*index, index->len + READ_BYTES);
		ssize_t size = read(output, index->at + index->len, READ_BYTES);

		if (size <= 0)
			return size ? op_fail_errno("cannot read from " HELPER) : NULL;
		index->len += (size_t)size;
	}
	return op_fail_as(OP_UNINDEXABLE, "its names index would be too large");
}

static struct op_error *explain_status(int status, const struct rusage *usage)
{
	OP_AUTO_FREE char *how = op_describe_status(status);
	/* The kernel ends a helper that has used up its CPU time with SIGKILL too. */
	bool is_from_outside = WIFSIGNALED(status) && usage->ru_utime.tv_sec < 2 &&
			       usage->ru_stime.tv_sec < 2 &&
			       (WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM);
	/* Any other exit status means that the helper could not be loaded or confined. */
	bool is_from_file = WIFSIGNALED(status) || WEXITSTATUS(status) == EXIT_FAILURE;

	return op_fail_as(is_from_outside ? EINTR
			  : is_from_file  ? OP_UNINDEXABLE
					  : 0,
			  HELPER " %s", how);
}

static struct op_error *run_helper(int fd, struct op_buffer *index)
{
	OP_AUTO_FREE char *path = op_sibling_program(HELPER);
	struct rusage usage = { 0 };
	int ends[2], status = 0;
	pid_t helper;

	if (pipe2(ends, O_CLOEXEC))
		return op_fail_errno("cannot start " HELPER);
	OP_AUTO_CLOSE int output = ends[0];
	struct op_error *err = op_helper_start(path, fd, ends[1], &helper);

	close(ends[1]);
	OP_TRY(err);
	err = collect(output, helper, index);
	/* This has no effect on a helper that is exiting, which is how its output should close. */
	kill(helper, SIGKILL);
	while (wait4(helper, &status, 0, &usage) < 0 && errno == EINTR)
		;
	OP_TRY(err);
	return op_failed(op_names_check(op_buffer_cursor(index))) ? explain_status(status, &usage)
								  : NULL;
}

struct op_error *op_build_index(int fd, struct op_buffer *index)
{
	for (int tries = 1;; tries++) {
		struct op_error *err = run_helper(fd, index);

		if (!err || err->errnum != EINTR || tries == MOST_TRIES)
			return op_wrap(err, "its names could not be indexed");
		op_error_free(err);
	}
}
