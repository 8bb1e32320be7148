/* Posts pprof to Pyroscope's /ingest. */
#include "tools/oppush/oppush.h"

#include "libformat/export/writers.h"

#include <time.h>

#define WINDOW_START "ingestion window starts at "

/* A name has no way to quote its own syntax, so those bytes are written as in a URL. */
static void put_label(struct op_buffer *name, const char *key, size_t key_size, const char *value)
{
	op_put_format(name, "%s%.*s=", name->at[name->len - 1] == '{' ? "" : ",", (int)key_size,
		      key);
	op_put_percent_encoded(name, value, "-_./:@+");
}

static char *path_for(const struct job *job, const struct part *part)
{
	const struct op_window *window = part->window;
	OP_AUTO_FREE struct op_buffer name = { 0 };
	struct op_buffer path = { 0 };
	uint64_t from = (window->start_wall_ns + OP_SEAMLESS_NS) / OP_SECOND,
		 until = (window->start_wall_ns + window->length_ns + OP_SEAMLESS_NS) / OP_SECOND;

	op_put_format(&name, "opscope{");
	put_label(&name, "host", strlen("host"), part->host);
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

/* Pyroscope refuses what is older than an hour, by default, and says where that hour starts. */
static void learn_oldest(struct job *job, const char *said)
{
	const char *text = strstr(said, WINDOW_START);
	struct tm start = { 0 };

	if (text && strptime(text + strlen(WINDOW_START), "%Y-%m-%d %H:%M:%S", &start) &&
	    timegm(&start) > 0 && timegm(&start) < time(NULL))
		job->queue.oldest_wall_ns = (uint64_t)timegm(&start) * OP_SECOND;
}

/* Older servers answer 422 to any failure, also to one that will pass. */
static struct op_error *explain(struct job *job, long status, const char *said)
{
	static const char *const passing[] = { "resource_exhausted", "rate limit", "unavailable",
					       "deadline",	     "canceled",   "internal:" };
	struct op_error *err = op_http_status_error(&job->server.http, status, said);

	if (status != 400 && status != 413 && status != 422)
		return err;
	err->errnum = REFUSED;
	if (!strstr(said, "invalid_argument"))
		for (size_t i = 0; i < OP_LEN(passing); i++)
			err->errnum = strcasestr(said, passing[i]) ? EAGAIN : err->errnum;
	learn_oldest(job, said);
	return err;
}

static struct op_error *post_pprof(struct job *job, const struct part *part)
{
	OP_AUTO_FREE char *path = path_for(job, part);
	OP_AUTO_FREE char *bytes = NULL;
	size_t size = 0;
	struct op_report report = { part->profile, .out = open_memstream(&bytes, &size),
				    .weighs_resources_only = true };

	if (!report.out)
		op_out_of_memory();
	/* Two profiles with one time and the same labels would be taken for copies of each other.
	 */
	part->profile->coverage.span.from_wall_ns += part->number * OP_MS;
	op_failed(op_write_pprof(&report));
	fclose(report.out);

	struct op_post post = { path, "application/octet-stream",
				.body = op_cursor_over(bytes, size) };
	struct op_error *err = op_http_post(&job->server.http, &post);

	if (!err && post.status / 100 != 2)
		err = explain(job, post.status, op_buffer_text(&post.reply));
	free(post.reply.at);
	return err;
}

/* By default it takes 16,000 samples and 4 MB in a profile. */
const struct collector pyroscope = { "pyroscope", 4000, 200000, post_pprof };
