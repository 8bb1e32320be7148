#include "daemon/supervisor.h"

#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/text.h"

#include <sys/socket.h>

#define FEEDS_PER_TIMEOUT 8

void supervisor_init(struct supervisor *supervisor)
{
	const char *path = getenv("NOTIFY_SOCKET"), *timeout = getenv("WATCHDOG_USEC");
	uint64_t timeout_us;

	*supervisor = (struct supervisor){ .address.sun_family = AF_UNIX };
	if (path && *path && strlen(path) < sizeof supervisor->address.sun_path) {
		memcpy(supervisor->address.sun_path, path, strlen(path));
		if (*path == '@') /* The socket is in the abstract namespace. */
			*supervisor->address.sun_path = 0;
		supervisor->address_size =
			(unsigned)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
		if (timeout && op_parse_u64(timeout, &timeout_us))
			supervisor->interval_ns = timeout_us * (1000 / FEEDS_PER_TIMEOUT);
	}
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
}

void supervisor_tell(const struct supervisor *supervisor, const char *message)
{
	if (!supervisor->address_size)
		return;
	OP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	sendto(fd, message, strlen(message), MSG_NOSIGNAL,
	       (const struct sockaddr *)&supervisor->address, supervisor->address_size);
}

uint64_t supervisor_wait_ns(const struct supervisor *supervisor)
{
	uint64_t due_ns = supervisor->fed_ns + supervisor->interval_ns, now_ns = op_now_ns();

	return !supervisor->interval_ns ? UINT64_MAX : due_ns > now_ns ? due_ns - now_ns : 0;
}

void supervisor_feed(struct supervisor *supervisor, bool is_healthy)
{
	supervisor->fed_ns = op_now_ns();
	if (is_healthy)
		supervisor_tell(supervisor, "WATCHDOG=1");
}
