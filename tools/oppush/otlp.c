/* Posts OpenTelemetry profiles over HTTP. */
#include "tools/oppush/oppush.h"

#include "libformat/export/otlp.h"

/* The protocol allows a retry after 429 and 502 to 504. A wrong URL or login is no fault of the
 * data. */
static struct op_error *explain(const struct job *job, const struct op_post *post)
{
	bool is_error = post->status / 100 != 2;
	OP_AUTO_FREE char *said = op_otlp_complaint(op_buffer_cursor(&post->reply), is_error);

	if (!said || !is_error)
		return said ? op_fail_as(REFUSED, "%s rejects some profiles: %.300s",
					 job->server.http.url, said)
			    : NULL;
	struct op_error *err = op_http_status_error(&job->server.http, post->status, said);

	if (post->status == 400 || post->status == 413 || post->status == 422 ||
	    post->status == 500)
		err->errnum = REFUSED;
	return post->status == 404 || post->status == 415
		       ? op_remedy(err, "give the collector's HTTP port, usually 4318, and turn on "
					"its support for profiles")
		       : err;
}

static struct op_error *post_otlp(struct job *job, const struct part *part)
{
	OP_AUTO_LIST struct op_list resource = { 0 };
	OP_AUTO_FREE struct op_buffer body = { 0 };

	op_list_add(&resource, "service.name=opscope");
	OP_PUSH(resource, op_format("host.name=%s", part->host));
	OP_EACH (label, job->labels)
		op_list_add(&resource, *label);
	op_put_otlp(&body, part->profile, &resource, part->id);
	struct op_post post = { op_ends_with(job->server.http.url, OP_OTLP_PATH) ? ""
										 : OP_OTLP_PATH,
				"application/x-protobuf", op_buffer_cursor(&body),
				.compresses = true };
	struct op_error *err = op_http_post(&job->server.http, &post);

	if (!err)
		err = explain(job, &post);
	free(post.reply.at);
	return err;
}

/* A part stays well within the 4 MB that gRPC takes by default, in case the collector passes it on.
 */
const struct collector otlp = { "otlp", 8000, 400000, post_otlp };
