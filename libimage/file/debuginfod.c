/*
 * libdebuginfod is loaded only when it is wanted: with curl and TLS it takes longer than a report.
 */
#include "libimage/file/find.h"

#include "libutil/clock.h"
#include "libutil/file.h"

#ifdef HAVE_ELFUTILS_DEBUGINFOD_H
#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <unistd.h>

#define DEFAULT_PATIENCE_SECONDS 10 /* without a byte arriving */

struct op_debuginfod {
	debuginfod_client *client; /* NULL if there is no library, or the servers have failed */
	__typeof__(debuginfod_end) *end;
	__typeof__(debuginfod_find_debuginfo) *find_debuginfo, *find_executable;

	/* The current download. */
	const struct op_notes *notes;
	const char *for_path;
	uint64_t patience_ns, progressed_ns, told_ns;
	long received;
	bool timed_out;
};

static int on_progress(debuginfod_client *client, long received, long total)
{
	__typeof__(debuginfod_get_user_data) *get = dlsym(RTLD_DEFAULT, "debuginfod_get_user_data");
	struct op_debuginfod *self = get(client);
	uint64_t now_ns = op_now_ns();

	if (received != self->received)
		self->progressed_ns = now_ns;
	self->received = received;
	if (now_ns - self->told_ns > 2 * OP_SECOND) {
		op_note(self->notes, "Fetching debug information for %s: %ld of %ld KB",
			self->for_path, received / 1024, total / 1024);
		self->told_ns = now_ns;
	}
	self->timed_out = self->patience_ns && now_ns - self->progressed_ns > self->patience_ns;
	return self->timed_out;
}

static struct op_debuginfod *connect_client(const struct op_notes *notes)
{
	struct op_debuginfod *self = OP_NEW(struct op_debuginfod);
	void *library = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_GLOBAL);
	__typeof__(debuginfod_begin) *begin = library ? dlsym(library, "debuginfod_begin") : NULL;
	__typeof__(debuginfod_set_progressfn) *set_progress =
		library ? dlsym(library, "debuginfod_set_progressfn") : NULL;
	__typeof__(debuginfod_set_user_data) *set_data =
		library ? dlsym(library, "debuginfod_set_user_data") : NULL;
	const char *timeout = getenv("DEBUGINFOD_TIMEOUT");
	uint64_t seconds;

	self->notes = notes;
	self->patience_ns =
		(timeout && op_parse_u64(timeout, &seconds) ? seconds : DEFAULT_PATIENCE_SECONDS) *
		OP_SECOND;
	self->client = begin && set_progress && set_data ? begin() : NULL;
	if (!self->client) {
		op_note(notes,
			"warning: DEBUGINFOD_URLS is set, but libdebuginfod is not installed");
		return self;
	}
	self->end = dlsym(library, "debuginfod_end");
	self->find_debuginfo = dlsym(library, "debuginfod_find_debuginfo");
	self->find_executable = dlsym(library, "debuginfod_find_executable");
	set_data(self->client, self);
	set_progress(self->client, on_progress);
	return self;
}

static void disconnect(struct op_debuginfod *self)
{
	if (self->client)
		self->end(self->client);
	self->client = NULL;
}

/* With no server, libdebuginfod does not even look in its cache. An empty file there records a
 * miss. */
static int open_cached(const struct op_build_id *id, bool executable)
{
	const char *own = getenv("DEBUGINFOD_CACHE_PATH"), *shared = getenv("XDG_CACHE_HOME"),
		   *home = getenv("HOME");
	OP_AUTO_FREE char *old = op_format("%s/.debuginfod_client_cache", home ? home : "");
	OP_AUTO_FREE char *cache = own			? op_strdup(own)
				   : !access(old, F_OK) ? op_strdup(old)
							: op_format("%s%s/debuginfod_client",
								    shared ? shared
								    : home ? home
									   : "",
								    shared ? "" : "/.cache");
	char hex[2 * OP_BUILD_ID_MAX + 1];
	OP_AUTO_FREE char *path = op_format("%s/%s/%s", cache, op_hex(hex, id->bytes, id->size),
					    executable ? "executable" : "debuginfo");
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, path, 0);
	struct stat info;

	return fd >= 0 && !fstat(fd, &info) && info.st_size ? op_take_fd(&fd) : -1;
}

int op_debuginfod_fetch(struct op_search *search, const struct op_build_id *id, bool executable,
			const char *for_path)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	if (!urls || !urls[strspn(urls, " ")])
		return open_cached(id, executable);
	if (!search->debuginfod)
		search->debuginfod = connect_client(search->notes);
	struct op_debuginfod *self = search->debuginfod;

	if (!self->client)
		return -1;
	self->for_path = for_path;
	self->progressed_ns = op_now_ns();
	self->told_ns = self->progressed_ns - OP_SECOND;
	self->received = 0;

	int fd = (executable ? self->find_executable
			     : self->find_debuginfo)(self->client, id->bytes, id->size, NULL);

	if (fd >= 0 && self->received)
		op_note(self->notes, "Fetched debug information for %s", for_path);
	if (fd < 0 && (self->timed_out || fd != -ENOENT)) {
		op_note(self->notes,
			"warning: the debuginfod server %s; it is not asked again in this report. "
			"Check DEBUGINFOD_URLS and DEBUGINFOD_TIMEOUT",
			self->timed_out || fd == -ETIME ? "timed out" : "cannot be reached");
		disconnect(self);
	}
	return OP_MAX(fd, -1);
}

void op_debuginfod_free(struct op_debuginfod *client)
{
	if (client)
		disconnect(client);
	free(client);
}

#else

int op_debuginfod_fetch(struct op_search *search, const struct op_build_id *id, bool executable,
			const char *for_path)
{
	(void)search, (void)id, (void)executable, (void)for_path;
	return -1;
}

void op_debuginfod_free(struct op_debuginfod *client)
{
	(void)client;
}

#endif
