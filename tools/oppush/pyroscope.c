/* Posts each window as pprof to Pyroscope's /ingest, and keeps its place in a file. */
#include "tools/oppush/oppush.h"

#include "libformat/export/writers.h"
#include "libutil/file.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#define PROGRESS_LINE "%" PRIu64 " %" PRIu64 " %" PRIu64 "\n"
#define STATE_REMEDY "give a directory of your own with --state-dir"

/*
 * Its lines are a session, a boot and its next window; after one with the end of the last, and how
 * many were missed.
 */
static char *state_path(const struct job *job)
{
	OP_AUTO_FREE char *key = op_format("%s %s", job->server.http.url, job->queue.session.path);

	return op_format("%s/pyroscope-%016" PRIx64, job->state_dir,
			 op_fleet_hash(key, strlen(key)));
}

struct op_error *pyroscope_ask(struct job *job, struct op_receipt *receipt)
{
	OP_AUTO_FREE char *path = state_path(job);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	OP_TRY(op_remedy(op_make_dirs(job->state_dir, 0700), STATE_REMEDY));
	if (access(job->state_dir, W_OK))
		return op_remedy(op_fail_errno("cannot write to %s", job->state_dir), STATE_REMEDY);
	if (!access(path, F_OK))
		OP_TRY(op_remedy(op_read_file(AT_FDCWD, path, OP_MIB, &text), STATE_REMEDY));
	char *rest = op_buffer_text(&text);

	*receipt = (struct op_receipt){ 0 };
	for (char *line, *first = rest; (line = op_next_line(&rest));) {
		bool is_first = line == first;
		uint64_t a = strtoull(line, &line, 10), b = strtoull(line, &line, 10);

		if (is_first)
			*receipt = (struct op_receipt){ a, b };
		else
			OP_PUSH(job->queue.sent, { a, b, strtoull(line, &line, 10) });
	}
	return NULL;
}

static struct op_error *keep_place(const struct job *job, const struct op_round *round,
				   const struct op_window *window, uint64_t missed)
{
	OP_AUTO_FREE char *path = state_path(job);
	OP_AUTO_FREE struct op_buffer text = { 0 };

	op_put_format(&text, "%" PRIu64 " %" PRIu64 "\n", window->start_wall_ns + window->length_ns,
		      missed);
	op_put_format(&text, PROGRESS_LINE, round->before.session, round->before.boot,
		      window->last_sequence + 1);
	OP_EACH (progress, job->queue.sent)
		if (progress->boot != round->before.boot ||
		    progress->session != round->before.session)
			op_put_format(&text, PROGRESS_LINE, progress->session, progress->boot,
				      progress->next);
	return op_remedy(op_replace_file(path, op_buffer_cursor(&text), 0600), STATE_REMEDY);
}

/* A name has no way to quote its own syntax, so those bytes are written as in a URL. */
static void put_label(struct op_buffer *name, const char *key, size_t key_size, const char *value)
{
	op_put_format(name, "%s%.*s=", name->at[name->len - 1] == '{' ? "" : ",", (int)key_size,
		      key);
	op_put_percent_encoded(name, value, "-_./:@+");
}

static char *path_for(const struct job *job, const struct op_round *round,
		      const struct op_window *window)
{
	OP_AUTO_FREE struct op_buffer name = { 0 };
	struct op_buffer path = { 0 };
	uint64_t from = (window->start_wall_ns + OP_SEAMLESS_NS) / OP_SECOND,
		 until = (window->start_wall_ns + window->length_ns + OP_SEAMLESS_NS) / OP_SECOND;

	op_put_format(&name, "opscope{");
	put_label(&name, "host", strlen("host"),
		  job->sender.host ? job->sender.host : round->header.machine.host);
	OP_EACH (label, job->labels)
		put_label(&name, *label, strcspn(*label, "="), strchr(*label, '=') + 1);
	op_put_format(&name, "}");
	op_put_format(&path,
		      "/ingest?format=pprof&spyName=opscope&from=%" PRIu64 "&until=%" PRIu64
		      "&name=",
		      from, OP_MAX(until, from + 1));
	op_put_percent_encoded(&path, op_buffer_text(&name), "-_.");
	return op_buffer_text(&path);
}

/* Pyroscope knows CPU time as "cpu", and takes only letters, digits and _ in a type. */
static void rename_events(struct op_profile *profile)
{
	bool has_cpu = false;

	OP_EACH (event, profile->events) {
		OP_AUTO_FREE char *name = op_strdup(event->info.name);
		bool is_cpu = !has_cpu && event->info.kind == OP_EVENT_CPU &&
			      event->info.unit == OP_UNIT_NANOSECONDS;

		for (char *at = name; *at; at++)
			*at = (char)(*at > 0 && isalnum(*at) ? tolower(*at) : '_');
		event->info.name = op_strings_add(&profile->strings, is_cpu ? "cpu" : name);
		has_cpu |= is_cpu;
	}
}

static struct op_error *post_window(struct job *job, const struct op_round *round, size_t number)
{
	struct op_profile *profile = round->profile;
	OP_AUTO(op_profile_widen) struct op_narrowing whole = op_profile_narrow(profile);
	OP_AUTO_FREE char *path = path_for(job, round, &round->windows.at[round->first + number]);
	OP_AUTO_FREE char *bytes = NULL;
	size_t size = 0;

	for (size_t i = 0; i < whole.rows.len; i++)
		if (profile->contexts.at[whole.rows.at[i].context].interval == number)
			op_profile_keep_row(&whole, i, whole.row_frames[i]);
	if (!profile->rows.len)
		return NULL;
	struct op_report report = { profile, .out = open_memstream(&bytes, &size) };

	if (!report.out)
		op_out_of_memory();
	profile->coverage.span = profile->intervals.at[number].span;
	op_failed(op_write_pprof(&report));
	fclose(report.out);

	struct op_post post = { path, "application/octet-stream",
				.body = op_cursor_over(bytes, size) };
	struct op_error *err = op_http_post(&job->server.http, &post);

	if (!err && post.status / 100 != 2)
		err = op_http_status_error(&job->server.http, post.status,
					   op_buffer_text(&post.reply));
	free(post.reply.at);
	return err;
}

/*
 * What Pyroscope has cannot be taken back, so a window that was merged with some of it is left out.
 */
struct op_error *pyroscope_send(struct job *job, struct op_round *round, struct op_receipt receipt)
{
	OP_TRY(op_round_load(round, &job->queue));
	rename_events(round->profile);
	OP_EACH (context, round->profile->contexts)
		context->host = "";
	for (size_t i = round->first; i < round->end; i++) {
		const struct op_window *window = &round->windows.at[i];
		uint64_t merged = window->first_sequence < round->before.next
					  ? window->last_sequence + 1 - round->before.next
					  : 0;

		if (merged)
			op_say(stderr,
			       "oppush: warning: %" PRIu64
			       " windows were merged with some that were sent, and are left out",
			       merged);
		OP_TRY(merged ? NULL : post_window(job, round, i - round->first));
		OP_TRY(keep_place(job, round, window, receipt.missed += merged));
	}
	return NULL;
}
