#include "daemon/log.h"

#include "libutil/file.h"

#include <time.h>
#include <unistd.h>

#define MOST_LOG_BYTES OP_MIB

static void write_line(void *context, const char *text)
{
	const struct log *log = context;
	OP_AUTO_FREE char *printable = op_printable(text);
	time_t now = time(NULL);
	char stamp[32];
	struct tm local;
	struct stat info;

	strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S %z", localtime_r(&now, &local));
	bool was_full = !fstat(log->fd, &info) && (uint64_t)info.st_size > MOST_LOG_BYTES &&
			!ftruncate(log->fd, 0);
	OP_AUTO_FREE char *line =
		op_format("%s%s %s\n", was_full ? "(the log was full, and starts anew)\n" : "",
			  stamp, printable);

	op_write_all(log->fd, line, strlen(line));
}

struct op_error *log_open(struct log *log, const struct op_session *session)
{
	log->fd = openat(session->dir, OP_LOG_FILE,
			 O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (log->fd < 0)
		return op_remedy(op_fail_errno("cannot open %s/" OP_LOG_FILE, session->path),
				 "remove it, or choose another --session-dir");
	OP_TRY(op_session_share_file(session, OP_LOG_FILE));
	log->notes = (struct op_notes){ write_line, log };
	return NULL;
}
