#include "tools/optop/optop.h"

#include "libconfig/file.h"
#include "libpmu/events/event.h"
#include "libutil/file.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define FREQUENCY "199"
#define LEAVE_SCREEN "\033[0m\033[?1l\033>\033[?25h\033[?1049l"

/* What the guardian is told. */
struct terminal {
	bool is_changed;
	struct termios mode;
};

static bool has_daemon(const char *session_dir)
{
	OP_AUTO_SESSION struct op_session session = OP_SESSION_CLOSED;

	return !op_failed(op_session_open(&session, session_dir)) &&
	       op_session_lock_holder(&session);
}

/*
 * The pipe ends when both we and the recorder have. A shell may have set a mode of its own by then.
 */
static _Noreturn void guard(int lifeline, const struct termios *before, const char *temporary_dir)
{
	struct terminal told = { 0 };
	struct termios now;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setpgid(0, 0);
	while (read(lifeline, &told, sizeof told) == sizeof told)
		;
	if (told.is_changed && !tcgetattr(STDIN_FILENO, &now) && now.c_lflag == told.mode.c_lflag &&
	    now.c_oflag == told.mode.c_oflag)
		tcsetattr(STDIN_FILENO, TCSANOW, before);
	if (told.is_changed)
		op_write_all(STDOUT_FILENO, LEAVE_SCREEN, strlen(LEAVE_SCREEN));
	if (temporary_dir)
		op_failed(op_remove_tree(AT_FDCWD, temporary_dir));
	_exit(0);
}

static struct op_error *start_guardian(struct feed *feed, const char *temporary_dir)
{
	struct termios before;
	int ends[2];

	tcgetattr(STDIN_FILENO, &before);
	if (pipe2(ends, O_CLOEXEC) || (feed->guardian = fork()) < 0)
		return op_fail_errno("cannot start a process");
	if (!feed->guardian) {
		close(ends[1]);
		guard(ends[0], &before, temporary_dir);
	}
	close(ends[0]);
	feed->lifeline = ends[1];
	return NULL;
}

void feed_guard_terminal(const struct feed *feed, bool is_changed)
{
	struct terminal told;

	memset(&told, 0, sizeof told);
	told.is_changed = is_changed && !tcgetattr(STDIN_FILENO, &told.mode);
	op_write_all(feed->lifeline, &told, sizeof told);
}

static struct op_error *store_settings(const char *session_dir)
{
	OP_AUTO(op_settings_deinit) struct op_settings settings = { 0 };
	OP_AUTO_CLOSE int dir = op_open_dir(AT_FDCWD, session_dir);

	op_settings_set(&settings, OP_SET_CALLGRAPH, "128");
	op_settings_set(&settings, OP_SET_FREQUENCY, FREQUENCY);
	op_settings_set(&settings, OP_SET_WINDOW, "1");
	op_settings_set(&settings, OP_SET_WATCH, "metrics");
	op_settings_set(&settings, OP_SET_COMMAND_LINES, "no");
	op_settings_set(&settings, OP_SET_RETAIN, "1h");
	return op_settings_store(&settings, dir);
}

static struct op_error *start_recorder(struct feed *feed)
{
	OP_AUTO_FREE char *program = op_sibling_program(feed->pid ? "operf" : "opscoped");
	OP_AUTO_FREE char *place = op_format("--session-dir=%s", feed->session_dir);
	OP_AUTO_FREE char *target = feed->pid ? op_format("--pid=%d", feed->pid) : NULL;
	pid_t parent = getpid();
	sigset_t none;

	feed->said = memfd_create("said", MFD_CLOEXEC);
	if (feed->said < 0 || (feed->recorder = fork()) < 0)
		return op_fail_errno("cannot start %s", program);
	if (feed->recorder)
		return NULL;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	dup2(feed->said, STDOUT_FILENO);
	dup2(feed->said, STDERR_FILENO);
	fcntl(feed->lifeline, F_SETFD, 0);
	if (getppid() == parent)
		execl(program, program, place, target, "--callgraph", "--window=1",
		      "--frequency=" FREQUENCY, NULL);
	perror(program);
	_exit(1);
}

static struct op_error *sample_by_itself(struct feed *feed)
{
	const char *under = getenv("TMPDIR");

	if (!feed->pid && geteuid() && op_kernel_setting("perf_event_paranoid", 2) > 0)
		return op_remedy(op_fail("no daemon that you may read is running, and sampling the "
					 "whole machine needs root"),
				 "run it with sudo, or watch a process of your own with --pid=PID");
	feed->session_dir = op_format("%s/optop.XXXXXX", under && *under == '/' ? under : "/tmp");
	if (!mkdtemp(feed->session_dir))
		return op_remedy(op_fail_errno("cannot create %s", feed->session_dir),
				 "set TMPDIR to a directory that you may write to");
	OP_TRY(start_guardian(feed, feed->session_dir));
	OP_TRY(feed->pid ? NULL : store_settings(feed->session_dir));
	return start_recorder(feed);
}

struct op_error *feed_open(struct feed *feed, const char *given_dir, int pid)
{
	const char *dir = given_dir			      ? given_dir
			  : has_daemon(OP_DAEMON_SESSION_DIR) ? OP_DAEMON_SESSION_DIR
							      : OP_HISTORY_SESSION_DIR;

	*feed = (struct feed){ .pid = pid, .said = -1, .lifeline = -1 };
	if (!given_dir && (pid || !has_daemon(dir)))
		return sample_by_itself(feed);
	feed->session_dir = op_strdup(dir);
	OP_TRY(feed_check(feed));
	return start_guardian(feed, NULL);
}

struct op_error *feed_open_stored(struct feed *feed, const char *dir)
{
	*feed = (struct feed){ op_strdup(dir), .said = -1, .lifeline = -1 };
	return start_guardian(feed, NULL);
}

struct op_error *feed_check(struct feed *feed)
{
	OP_AUTO_FREE struct op_buffer said = { 0 };
	int status;

	if (feed->said < 0 && !has_daemon(feed->session_dir))
		return op_remedy(op_fail("nothing that you may read is recording into %s",
					 feed->session_dir),
				 "start it with opctl --start; with no directory given, optop "
				 "samples by itself");
	if (feed->recorder <= 0 || waitpid(feed->recorder, &status, WNOHANG) <= 0)
		return NULL;
	feed->recorder = 0;
	feed->has_ended = feed->pid && !status;
	if (feed->has_ended)
		return NULL;
	lseek(feed->said, 0, SEEK_SET);
	op_failed(op_read_fd(feed->said, OP_MIB, &said));
	for (char *at = op_trim(op_buffer_text(&said)); (at = strchr(at, '\n'));)
		*at = ';';
	return op_fail("sampling stopped%s%s", said.len ? ": " : "", (char *)said.at);
}

void feed_close(struct feed *feed)
{
	if (feed->recorder > 0 && !kill(feed->recorder, SIGTERM))
		waitpid(feed->recorder, NULL, 0);
	op_close_at(&feed->said);
	op_close_at(&feed->lifeline);
	if (feed->guardian > 0)
		waitpid(feed->guardian, NULL, 0);
	free(feed->session_dir);
}
