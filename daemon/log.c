#include "daemon/log.h"

#include "libutil/file.h"
#include "libutil/when.h"

#include <unistd.h>

#define MOST_LOG_BYTES OP_MIB
#define MOST_QUEUED_LINES 1000
#define PATIENCE_NS (20 * OP_MS)

struct line {
	int fd;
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

	drop_older_half(line->fd);
	op_write_all(line->fd, line->text, strlen(line->text));
	free(line->text);
}

/* Unless the disk is slow, the line is in the log on return. */
static void write_line(void *context, const char *text)
{
	struct log *log = context;
	uint64_t backlog = op_worker_backlog(log->writer);

	if (backlog >= MOST_QUEUED_LINES)
		return;
	OP_AUTO_FREE char *printable = op_printable(text);
	struct line line = { log->fd,
			     op_format("%s %s\n", op_time_text(op_clock_ns(CLOCK_REALTIME)).text,
				       printable) };
	uint64_t ticket = op_worker_add(log->writer, run_write, op_memdup(&line, sizeof line));

	if (!backlog)
		op_worker_await(log->writer, ticket, PATIENCE_NS);
}

struct op_error *log_open(struct log *log, const struct op_session *session)
{
	log->fd = openat(session->dir, OP_LOG_FILE,
			 O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (log->fd < 0)
		return op_remedy(op_fail_errno("cannot open %s/" OP_LOG_FILE, session->path),
				 "remove it, or choose another --session-dir");
	OP_TRY(op_session_share_file(session, OP_LOG_FILE));
	log->writer = op_worker_start("op-log");
	log->notes = (struct op_notes){ write_line, log };
	return NULL;
}

void log_close(struct log *log)
{
	op_worker_finish(log->writer);
	op_close_at(&log->fd);
}
