#include "daemon/repairs.h"

#include "libdb/segment/outline.h"
#include "libutil/file.h"
#include "libutil/when.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_LINES 8
#define QUIET_NS OP_SECOND

static void tell(void *context, const char *text)
{
	struct repairs *repairs = context;
	struct op_list *lines = &repairs->lines;

	op_note(&repairs->log->notes, "warning: %s", text);
	pthread_mutex_lock(&repairs->lines_lock);
	if (lines->len == MOST_LINES) {
		free(lines->at[0]);
		memmove(lines->at, lines->at + 1, --lines->len * sizeof *lines->at);
	}
	OP_PUSH(*lines, op_format("%s: %s", op_time_text(op_clock_ns(CLOCK_REALTIME)).text, text));
	pthread_mutex_unlock(&repairs->lines_lock);
}

void repairs_init(struct repairs *repairs, struct op_session *session, struct log *log,
		  const struct op_control_server *server)
{
	*repairs = (struct repairs){ session,
				     log,
				     { tell, repairs },
				     .lines_lock = PTHREAD_MUTEX_INITIALIZER,
				     .lock = PTHREAD_MUTEX_INITIALIZER,
				     .listener = server->listener,
				     .new_listener = -1,
				     .segments_lock = PTHREAD_MUTEX_INITIALIZER };
	fstatat(session->dir, OP_CONTROL_SOCKET, &repairs->socket, AT_SYMLINK_NOFOLLOW);
	session->repairs = &repairs->notes;
}

void repairs_deinit(struct repairs *repairs)
{
	op_close_at(&repairs->new_listener);
	op_list_deinit(&repairs->lines);
	free(repairs->problem);
	free(repairs->segments.at);
}

static struct op_error *repair_socket(struct repairs *repairs)
{
	const struct op_session *session = repairs->session;
	struct op_control_server fresh;
	struct stat now;

	if (__atomic_load_n(&repairs->new_listener, __ATOMIC_ACQUIRE) >= 0 ||
	    (!fstatat(session->dir, OP_CONTROL_SOCKET, &now, AT_SYMLINK_NOFOLLOW) &&
	     now.st_ino == repairs->socket.st_ino && now.st_nlink == 1))
		return NULL;
	struct op_error *err = op_control_listen(&fresh, session->dir);

	if (!err)
		err = op_session_share_file(session, OP_CONTROL_SOCKET);
	if (err) {
		op_control_close(&fresh, session->dir);
		return err;
	}
	fstatat(session->dir, OP_CONTROL_SOCKET, &repairs->socket, AT_SYMLINK_NOFOLLOW);
	op_note(&repairs->notes,
		"the socket '" OP_CONTROL_SOCKET "' was removed, and has been made again");
	/* The main thread is polling the old socket, and wakes when that is shut down. */
	OP_AUTO_CLOSE int old = fcntl(repairs->listener, F_DUPFD_CLOEXEC, 0);

	repairs->listener = fresh.listener;
	__atomic_store_n(&repairs->new_listener, fresh.listener, __ATOMIC_RELEASE);
	shutdown(old, SHUT_RDWR);
	return NULL;
}

void repairs_update_server(struct repairs *repairs, struct op_control_server *server)
{
	int listener = __atomic_exchange_n(&repairs->new_listener, -1, __ATOMIC_ACQ_REL);

	if (listener < 0)
		return;
	close(server->listener);
	server->listener = listener;
}

static bool covers(const struct op_segment_names *names, uint64_t sequence)
{
	size_t count = OP_COUNT_UP_TO(*names, sequence);

	return count && names->at && sequence <= names->at[count - 1].last;
}

static void report_lost(struct repairs *repairs, const struct op_segment_names *names)
{
	struct known_segment lost = { .start_wall_ns = UINT64_MAX };
	size_t count = 0;

	OP_EACH (known, repairs->segments) {
		if (covers(names, known->first))
			continue;
		count++;
		lost.samples += known->samples;
		lost.start_wall_ns = OP_MIN(lost.start_wall_ns, known->start_wall_ns);
		lost.end_wall_ns = OP_MAX(lost.end_wall_ns, known->end_wall_ns);
	}
	if (count)
		op_note(&repairs->notes,
			"%zu %s removed from samples/" OP_CURRENT ", so %" PRIu64
			" samples from between %s and %s are lost",
			count, count == 1 ? "segment was" : "segments were", lost.samples,
			op_time_text(lost.start_wall_ns).text, op_time_text(lost.end_wall_ns).text);
}

/* Brings `segments` up to date. Only the outlines of new segments are read. */
static void survey_segments(struct repairs *repairs, bool reports_losses)
{
	OP_AUTO_CLOSE int dir = op_open_dir(repairs->session->samples, OP_CURRENT);
	OP_AUTO_FREE struct op_segment_names names = { 0 };
	__typeof__(repairs->segments) present = { 0 };

	if (dir < 0 ? errno != ENOENT : op_failed(op_segments_list(dir, &names, NULL)))
		return;
	if (reports_losses)
		report_lost(repairs, &names);
	OP_EACH (name, names) {
		OP_AUTO(op_outlines_deinit) struct op_outlines read = { 0 };
		size_t count = OP_COUNT_UP_TO(repairs->segments, name->first);
		const struct known_segment *known = count ? &repairs->segments.at[count - 1] : NULL;

		if (known && known->first == name->first && known->last == name->last)
			OP_PUSH(present, *known);
		else if (!op_failed(op_outlines_add(dir, name, &read)) && read.len)
			OP_PUSH(present, { name->first, name->last, read.at->start_wall_ns,
					   read.at->end_wall_ns, read.at->samples });
	}
	free(repairs->segments.at);
	repairs->segments = present;
}

void repairs_begin_removals(struct repairs *repairs)
{
	pthread_mutex_lock(&repairs->segments_lock);
	survey_segments(repairs, true);
}

void repairs_end_removals(struct repairs *repairs)
{
	survey_segments(repairs, false);
	pthread_mutex_unlock(&repairs->segments_lock);
}

static void remember_problem(struct repairs *repairs, const struct op_error *err)
{
	pthread_mutex_lock(&repairs->lines_lock);
	OP_AUTO_FREE char *before = repairs->problem;

	repairs->problem = err ? op_strdup(err->message) : NULL;
	pthread_mutex_unlock(&repairs->lines_lock);
	if (err && !op_same_text(before, err->message))
		op_note(&repairs->log->notes, "warning: %s", err->message);
}

void repairs_run(struct repairs *repairs)
{
	if (op_session_is_orphaned(repairs->session))
		return;
	pthread_mutex_lock(&repairs->lock);
	/* The log comes first, so that it can tell of the rest. */
	struct op_error *errors[3] = { log_repair(repairs->log, repairs->session) };
	struct op_error *first = NULL;

	errors[1] = op_session_repair(repairs->session);
	errors[2] = repair_socket(repairs);
	for (size_t i = 0; i < OP_LEN(errors); i++)
		if (first)
			op_error_free(errors[i]);
		else
			first = op_wrap(errors[i], "cannot repair the session directory");
	remember_problem(repairs, first);
	op_error_free(first);
	pthread_mutex_unlock(&repairs->lock);
	/* A keeper that is at work has just looked, and may take long. */
	if (pthread_mutex_trylock(&repairs->segments_lock))
		return;
	survey_segments(repairs, true);
	pthread_mutex_unlock(&repairs->segments_lock);
}

void repairs_tick(struct repairs *repairs)
{
	struct stat info;

	if (fstat(repairs->session->dir, &info) ||
	    op_distance(op_timespec_ns(info.st_mtim), op_clock_ns(CLOCK_REALTIME)) > QUIET_NS)
		repairs_run(repairs);
}

void repairs_describe(struct repairs *repairs, struct op_buffer *text)
{
	pthread_mutex_lock(&repairs->lines_lock);
	OP_EACH (line, repairs->lines)
		op_put_format(text, "Damage found at %s\n", *line);
	if (repairs->problem)
		op_put_format(text, "Problem: %s\n", repairs->problem);
	pthread_mutex_unlock(&repairs->lines_lock);
}
