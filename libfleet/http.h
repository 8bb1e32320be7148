/* One server, over HTTP. TLS is always verified, no redirect is followed, and no secret is ever
 * shown. */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

/* All but the first may be NULL, and then come from the environment. */
struct op_address {
	const char *url;
	const char *credentials_file, *ca_file;
};

/* Zeroed is closed. */
struct op_http {
	char *url;   /* without its query */
	char *query; /* "" for none */
	char *user, *password;
	struct op_curl *curl;
	void *handle;
};

struct op_post {
	const char *path; /* after the URL's own, with any query */
	const char *type;
	struct op_cursor body;
	bool compresses;

	long status;
	struct op_buffer reply; /* the caller frees it */
};

struct op_error *op_http_open(struct op_http *http, const struct op_address *address,
			      const struct op_notes *notes);
void op_http_close(struct op_http *http);
/* Fails only if no whole reply came. An errnum of EAGAIN says that it may pass. */
struct op_error *op_http_post(struct op_http *http, struct op_post *post);
/* An error that quotes the start of what the server said. */
struct op_error *op_http_refusal(const struct op_http *http, long status, const char *said);
void op_put_percent_encoded(struct op_buffer *out, const char *text, const char *kept);
