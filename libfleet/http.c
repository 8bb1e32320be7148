#include "libfleet/http.h"

#include "libfleet/curl.h"
#include "libutil/file.h"

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#define MOST_REPLY_BYTES (2 * OP_GIB)
#define MOST_QUOTED 300
#define URL_SHAPE "give one such as https://clickhouse.example:8443 or http://localhost:8123"
#define CREDENTIALS_SHAPE                                                                          \
	"put the lines user=NAME and password=SECRET in a file, and name it in "                   \
	"OPSCOPE_CREDENTIALS; or set OPSCOPE_USER and OPSCOPE_PASSWORD"

static const char *setting(const char *given, const char *variable)
{
	const char *value = given ? given : getenv(variable);

	return value && *value ? value : NULL;
}

/* No line is quoted in an error. */
static struct op_error *read_credentials(struct op_http *http, const char *path)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	unsigned number = 0;

	OP_TRY(op_read_file(AT_FDCWD, path, 64 * OP_KIB, &text));
	for (char *rest = op_tidy_typed_text(op_buffer_text(&text)), *line;
	     number++, (line = op_next_line(&rest));) {
		const char *key = op_trim(strsep(&line, "="));
		char **target = !strcasecmp(key, "password") ? &http->password
				: !strcasecmp(key, "user") || !strcasecmp(key, "username")
					? &http->user
					: NULL;

		if (*key == '#' || (!*key && !line))
			continue;
		if (!line || !target || *target)
			return op_fail("%s: line %u is not the one user= or password= line", path,
				       number);
		*target = op_strdup(op_trim(line));
	}
	return http->user || http->password ? NULL
					    : op_fail("%s has no user and no password", path);
}

static char *part_of(const struct op_http *http, CURLU *parsed, CURLUPart part)
{
	char *text = NULL,
	     *copy = http->curl->url_get(parsed, part, &text, 0) ? op_strdup("") : op_strdup(text);

	http->curl->free(text);
	return copy;
}

/* A URL that is refused is not repeated: it may hold a password. */
static struct op_error *take_url(struct op_http *http, const char *typed, bool *is_exposed)
{
	OP_AUTO_FREE char *copy = op_strdup(typed);
	CURLU *parsed = http->curl->url();
	bool is_url = parsed && strstr(copy, "://") &&
		      !http->curl->url_set(parsed, CURLUPART_URL, op_trim(copy), 0);
	OP_AUTO_FREE char *scheme = part_of(http, parsed, CURLUPART_SCHEME);
	OP_AUTO_FREE char *host = part_of(http, parsed, CURLUPART_HOST);

	http->query = part_of(http, parsed, CURLUPART_QUERY);
	http->curl->url_set(parsed, CURLUPART_QUERY, NULL, 0);
	http->curl->url_set(parsed, CURLUPART_FRAGMENT, NULL, 0);
	http->url = part_of(http, parsed, CURLUPART_URL);
	http->curl->url_cleanup(parsed);
	if (strchr(typed, '@') || strcasestr(typed, "password=") || strcasestr(typed, "user="))
		return op_remedy(op_fail("the URL has credentials in it, which others can see in "
					 "the list of processes"),
				 CREDENTIALS_SHAPE);
	if (!is_url || (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
		return op_remedy(op_fail("the server's address is no http or https URL"),
				 URL_SHAPE);
	if (op_ends_with(http->url, "/"))
		http->url[strlen(http->url) - 1] = '\0';
	bool is_loopback = op_starts_with(host, "127.") && !host[strspn(host, "0123456789.")];

	*is_exposed = !strcmp(scheme, "http") && !is_loopback &&
		      strcasecmp(host, "localhost") != 0 && strcmp(host, "[::1]") != 0;
	return NULL;
}

static size_t take_reply(char *bytes, size_t size, size_t count, void *context)
{
	struct op_buffer *reply = context;

	if (reply->len > MOST_REPLY_BYTES)
		return 0;
	op_put(reply, bytes, size * count);
	return size * count;
}

struct op_error *op_http_open(struct op_http *http, const struct op_address *address,
			      const struct op_notes *notes)
{
	const char *file = setting(address->credentials_file, "OPSCOPE_CREDENTIALS"),
		   *authority = setting(address->ca_file, "OPSCOPE_CA_FILE");
	bool is_exposed = false;

	OP_TRY(op_curl_load(&http->curl));
	OP_TRY(take_url(http, address->url, &is_exposed));
	if (file) {
		OP_TRY(op_remedy(read_credentials(http, file), CREDENTIALS_SHAPE));
	} else {
		http->user = op_strdup(setting(NULL, "OPSCOPE_USER"));
		http->password = op_strdup(setting(NULL, "OPSCOPE_PASSWORD"));
	}
	if (http->password && is_exposed)
		op_note(notes,
			"warning: the password goes over the network unencrypted; use https");
	CURL *handle = http->handle = http->curl->easy_init();

	if (!handle)
		op_out_of_memory();
	if (http->user || http->password) {
		http->curl->easy_setopt(handle, CURLOPT_USERNAME,
					http->user ? http->user : "default");
		http->curl->easy_setopt(handle, CURLOPT_PASSWORD,
					http->password ? http->password : "");
	}
	if (authority && access(authority, R_OK))
		return op_remedy(
			op_fail_errno("cannot read %s", authority),
			"name the PEM file of the authority that signed the server's certificate");
	if (authority)
		http->curl->easy_setopt(handle, CURLOPT_CAINFO, authority);
	http->curl->easy_setopt(handle, CURLOPT_USERAGENT, "opscope/" PACKAGE_VERSION);
	http->curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, take_reply);
	http->curl->easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, 15L);
	http->curl->easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
	http->curl->easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, 600L);
	http->curl->easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
	return NULL;
}

void op_http_close(struct op_http *http)
{
	if (http->handle)
		http->curl->easy_cleanup(http->handle);
	free(http->curl);
	free(http->url);
	free(http->query);
	free(http->user);
	free(http->password);
}

static struct op_buffer gzipped(struct op_cursor bytes)
{
	z_stream stream = { .next_in = bytes.at, .avail_in = (uInt)bytes.left };
	struct op_buffer out = { 0 };

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, 15 + 16, 8, Z_DEFAULT_STRATEGY) != Z_OK)
		op_out_of_memory();
	OP_RESERVE(out, deflateBound(&stream, bytes.left));
	stream.next_out = out.at;
	stream.avail_out = (uInt)out.cap;
	deflate(&stream, Z_FINISH);
	out.len = stream.total_out;
	deflateEnd(&stream);
	return out;
}

static struct op_error *explain_failure(const struct op_http *http, CURLcode code,
					const char *detail)
{
	bool is_untrusted =
		code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
	struct op_error *err =
		op_fail_as(is_untrusted || code == CURLE_WRITE_ERROR ? EPROTO : EAGAIN,
			   "no answer from %s: %s", http->url,
			   *detail ? detail : http->curl->easy_strerror(code));

	return op_remedy(err, is_untrusted
				      ? "use the name that its certificate has; for an authority "
					"of your own, name its file in OPSCOPE_CA_FILE"
			      : code == CURLE_WRITE_ERROR
				      ? "ask for less: the limit is 2 GB"
				      : "check that the server runs, and the URL's scheme and "
					"port; ClickHouse takes HTTP on 8123, and HTTPS on 8443");
}

struct op_error *op_http_post(struct op_http *http, struct op_post *post)
{
	OP_AUTO_FREE struct op_buffer packed =
		post->compresses ? gzipped(post->body) : (struct op_buffer){ 0 };
	struct op_cursor body = post->compresses ? op_buffer_cursor(&packed) : post->body;
	OP_AUTO_FREE char *url = op_format("%s%s", http->url, post->path);
	OP_AUTO_FREE char *type = op_format("Content-Type: %s", post->type);
	struct curl_slist *headers =
		http->curl->slist_append(http->curl->slist_append(NULL, type), "Expect:");
	char detail[CURL_ERROR_SIZE] = "";
	CURL *handle = http->handle;

	if (post->compresses)
		headers = http->curl->slist_append(headers, "Content-Encoding: gzip");
	http->curl->easy_setopt(handle, CURLOPT_URL, url);
	http->curl->easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
	http->curl->easy_setopt(handle, CURLOPT_POSTFIELDS, body.at);
	http->curl->easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.left);
	http->curl->easy_setopt(handle, CURLOPT_WRITEDATA, &post->reply);
	http->curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
	CURLcode code = http->curl->easy_perform(handle);

	http->curl->easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &post->status);
	http->curl->easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
	http->curl->slist_free_all(headers);
	return code ? explain_failure(http, code, detail) : NULL;
}

struct op_error *op_http_status_error(const struct op_http *http, long status, const char *said)
{
	OP_AUTO_FREE char *text = op_strdup(said + strspn(said, " \r\n"));

	for (char *at = text;
	     http->password && *http->password && (at = strstr(at, http->password)); at++)
		memset(at, '*', strlen(http->password));
	text[OP_MIN(strcspn(text, "\r\n"), MOST_QUOTED)] = '\0';
	if (status == 401 || status == 403)
		return op_remedy(op_fail_as(EACCES, "%s refuses the login: %s", http->url, text),
				 http->user || http->password ? "check the user's name and password"
							      : CREDENTIALS_SHAPE);
	if (status == 200)
		return op_remedy(
			op_fail_as(EAGAIN, "%s failed as it answered: %s", http->url, text),
			"see the server's log");
	return op_remedy(
		op_fail_as(status >= 500 || status == 408 || status == 429 ? EAGAIN : EPROTO,
			   "%s answers with status %ld: %s", http->url, status, text),
		"check the URL and its port, and see the server's log");
}

void op_put_percent_encoded(struct op_buffer *out, const char *text, const char *kept)
{
	for (; *text; text++)
		op_put_format(
			out, (*text > 0 && isalnum(*text)) || strchr(kept, *text) ? "%c" : "%%%02X",
			(uint8_t)*text);
}
