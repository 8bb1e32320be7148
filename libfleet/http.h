/*
 * An HTTP client for one server. TLS certificates are always verified, no redirect is followed, and
 * no message shows a password.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

/* Where a server is, and how to log in to it. */
struct op_address {
	const char *url;
	/* If they are NULL, they come from OPSCOPE_CREDENTIALS and OPSCOPE_CA_FILE. */
	const char *credentials_file, *ca_file;
};

/* A client, which owns its strings. A zeroed client is closed. */
struct op_http {
	char *url;	       /* The URL without its query or a final slash. */
	char *query;	       /* The URL's query, or "". */
	char *user, *password; /* Each is NULL if it was not given. */
	struct op_curl *curl;
	void *handle; /* libcurl's easy handle. */
};

/* One POST request, and then its reply. */
struct op_post {
	const char *path; /* It is appended to the client's URL, and may have a query. */
	const char *type; /* The Content-Type. */
	struct op_cursor body;
	bool compresses; /* Whether to send the body with gzip. */

	long status;		/* The reply's HTTP status. */
	struct op_buffer reply; /* The reply's body, which the caller frees. */
};

/* Sets up a zeroed client, and does not connect yet. Close the client even on failure. */
struct op_error *op_http_open(struct op_http *http, const struct op_address *address,
			      const struct op_notes *notes);
void op_http_close(struct op_http *http);
/*
 * Sends a request. It fails only if no complete reply came, so the caller must check the status.
 * The error's errnum is EAGAIN if a retry may succeed.
 */
struct op_error *op_http_post(struct op_http *http, struct op_post *post);
/*
 * Returns an error for an unwanted reply, and quotes the start of `said` with the password masked.
 * Its errnum is EACCES for a refused login, and EAGAIN if a retry may succeed.
 */
struct op_error *op_http_status_error(const struct op_http *http, long status, const char *said);
/* Appends `text`, with every byte percent-encoded except letters, digits and those in `kept`. */
void op_put_percent_encoded(struct op_buffer *out, const char *text, const char *kept);
