#include "daemon/log.h"

#include "libutil/file.h"
#include "libutil/when.h"

#include <stdio.h>
#include <syslog.h>
#include <unistd.h>

#define MOST_LOG_BYTES OP_MIB
#define MOST_QUEUED_LINES 1000
#define PATIENCE_NS (20 * OP_MS)

struct line {
	const struct log *log;
	uint64_t wall_ns;
	char *text;
};

static void drop_older_half(int fd)
{
	struct stat info;

	if (fstat(fd, &info) || (uint64_t)info.st_size <= MOST_LOG_BYTES)
		return;
	size_t size = MOST_LOG_BYTES / 2;
	OP_AUTO_FREE char *newer = op_alloc(size, 1);
	const char *start = op_read_at(fd, newer, size, (uint64_t)info.st_size - size)
				    ? memchr(newer, '\n', size)
				    : NULL;

	if (!ftruncate(fd, 0) && start)
		op_write_all(fd, start + 1, (size_t)(newer + size - start - 1));
}

static void run_write(void *argument)
{
	OP_AUTO_FREE struct line *line = argument;
	OP_AUTO_FREE char *dated =
		op_format("%s %s\n", op_time_text(line->wall_ns).text, line->text);

	if (line->log->has_journal)
		dprintf(STDERR_FILENO, "<%d>%s\n",
			op_starts_with(line->text, "warning: ") ? LOG_WARNING : LOG_INFO,
			line->text);
	drop_older_half(line->log->fd);
	op_write_all(line->log->fd, dated, strlen(dated));
	free(line->text);
}

/* Unless the disk is slow, the line is in the log on return. */
static void write_line(void *context, const char *text)
{
	struct log *log = context;
	uint64_t backlog = op_worker_backlog(log->writer);

	if (backlog >= MOST_QUEUED_LINES)
		return;
	struct line line = { log, op_clock_ns(CLOCK_REALTIME), op_printable(text) };
	uint64_t ticket = op_worker_add(log->writer, run_write, op_memdup(&line, sizeof line));

	if (!backlog)
		op_worker_await(log->writer, ticket, PATIENCE_NS);
}

/* The caller closes `*fd`, even after an error. */
static struct op_error *open_file(const struct op_session *session, int *fd)
{
	struct stat info;

	*fd = openat(session->dir, OP_LOG_FILE,
		     O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (*fd < 0 || fstat(*fd, &info))
		return op_remedy(op_fail_errno("cannot open %s/" OP_LOG_FILE, session->path),
				 "remove it, or choose another --session-dir");
	if (!S_ISREG(info.st_mode) || info.st_nlink != 1)
		return op_remedy(
			op_fail("%s/" OP_LOG_FILE " is a link or no ordinary file", session->path),
			"remove it");
	return op_session_share_file(session, OP_LOG_FILE);
}

struct replacement {
	int old, fresh;
	bool was_deleted;
};

/* Runs on the log's thread, so that no line falls between the two files. */
static void run_replace(void *argument)
{
	struct replacement *job = argument;
	OP_AUTO_FREE struct op_buffer lines = { 0 };
	struct stat info;

	job->was_deleted = !fstat(job->old, &info) && !info.st_nlink;
	if (job->was_deleted && !lseek(job->old, 0, SEEK_SET) &&
	    !op_failed(op_read_fd(job->old, 2 * MOST_LOG_BYTES, &lines)))
		op_write_all(job->fresh, lines.at, lines.len);
	dup3(job->fresh, job->old, O_CLOEXEC);
}

struct op_error *log_repair(struct log *log, const struct op_session *session)
{
	if (op_is_at(session->dir, OP_LOG_FILE, log->fd))
		return NULL;
	OP_AUTO_CLOSE int fd = -1;

	OP_TRY(open_file(session, &fd));
	struct replacement job = { log->fd, .fresh = fd };

	op_worker_add(log->writer, run_replace, &job);
	op_worker_wait(log->writer);
	/* A log that was moved away has most likely been rotated, which is no damage. */
	if (job.was_deleted)
		op_note(session->repairs, "the log was removed, and has been made again");
	return NULL;
}

/* systemd names the journal's stream by its device and inode. */
static bool is_journal(int fd)
{
	struct stat info;

	if (fstat(fd, &info))
		return false;
	OP_AUTO_FREE char *name =
		op_format("%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);

	return op_same_text(name, getenv("JOURNAL_STREAM"));
}

struct op_error *log_open(struct log *log, const struct op_session *session)
{
	OP_TRY(open_file(session, &log->fd));
	log->has_journal = is_journal(STDERR_FILENO);
	log->writer = op_worker_start("op-log");
	log->notes = (struct op_notes){ write_line, log };
	return NULL;
}

void log_close(struct log *log)
{
	op_worker_finish(log->writer);
	op_close_at(&log->fd);
}
