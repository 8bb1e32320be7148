#include "libctl/control.h"

#include "libutil/buffer.h"
#include "libutil/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define MOST_PACKET_BYTES 16384

/* A reply is one of these bytes, its text or message, and a remedy. Both strings end with NUL. */
#define REPLY_OK 'k'
#define REPLY_ERROR 'e'
/* A packet of only this byte may come before the reply, and extends the client's time limit. */
#define REPLY_LATER 'l'
#define PATIENCE_MS 10000

/* The path goes through /proc/self/fd, because a socket's address holds only about 100 bytes. */
static struct sockaddr_un address_in(int session_dir)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" OP_CONTROL_SOCKET,
		 session_dir);
	return address;
}

static struct sockaddr_un address_named(const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "opscope-%s", name);
	return address;
}

void op_control_send(int fd, const struct op_error *err, const char *text)
{
	OP_AUTO_FREE struct op_buffer packet = { 0 };

	op_put_uint(&packet, err ? REPLY_ERROR : REPLY_OK, 1);
	op_put_cstring(&packet, err ? err->message : text);
	op_put_cstring(&packet, err ? err->remedy : NULL);
	send(fd, packet.at, OP_MIN(packet.len, MOST_PACKET_BYTES), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void op_control_refuse(int fd, struct op_error *err)
{
	op_control_send(fd, err, NULL);
	op_error_free(err);
	close(fd);
}

void op_control_ask_patience(int fd)
{
	send(fd, &(char){ REPLY_LATER }, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static struct op_error *no_answer(int timeout_ms)
{
	return op_remedy(op_fail_as(ETIMEDOUT, "the daemon did not answer within %d seconds",
				    timeout_ms / 1000),
			 "see whether it is stopped or its disk is stalled, and read its log");
}

static bool await_packet(int fd, int timeout_ms)
{
	/*
	 * The deadline is fixed, so that a frequent timer signal cannot restart the wait for ever.
	 */
	uint64_t end_ns = op_now_ns() + (uint64_t)timeout_ms * OP_MS;
	int ready = 0;

	for (uint64_t now_ns; ready <= 0 && (now_ns = op_now_ns()) < end_ns;)
		ready = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1,
			     (int)((end_ns - now_ns) / OP_MS + 1));
	return ready > 0;
}

struct op_error *op_control_receive(int fd, int timeout_ms, char **reply)
{
	uint8_t packet[MOST_PACKET_BYTES];

	if (!await_packet(fd, timeout_ms))
		return no_answer(timeout_ms);
	ssize_t size = recv(fd, packet, sizeof packet, 0);

	if (size == 1 && *packet == REPLY_LATER) {
		if (!await_packet(fd, timeout_ms + PATIENCE_MS))
			return no_answer(timeout_ms + PATIENCE_MS);
		size = recv(fd, packet, sizeof packet, 0);
	}
	struct op_cursor in = op_cursor_over(packet, size > 0 ? (size_t)size : 0);
	uint8_t kind = op_take_u8(&in);
	const char *text = op_take_cstring(&in), *remedy = op_take_cstring(&in);

	if (in.overrun)
		return op_remedy(op_fail("the daemon ended without an answer"),
				 "read its log, in the session directory");
	if (kind != REPLY_OK)
		return *remedy ? op_remedy(op_fail("%s", text), "%s", remedy) : op_fail("%s", text);
	if (reply)
		*reply = op_strdup(text);
	return NULL;
}

static struct op_error *no_daemon(void)
{
	return op_remedy(op_fail_as(ESRCH, "no daemon is running for this session directory"),
			 "start one with opctl --start, or give its --session-dir");
}

static struct op_error *unreachable_daemon(void)
{
	return op_remedy(op_fail_errno("cannot reach the daemon"), "run as root");
}

static struct op_error *ask(struct sockaddr_un address, const char *request, int timeout_ms,
			    char **reply)
{
	OP_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct timeval limit = { timeout_ms / 1000, timeout_ms % 1000 * 1000L };

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) &&
	    !connect(fd, (struct sockaddr *)&address, sizeof address) &&
	    send(fd, request, strlen(request), MSG_NOSIGNAL) >= 0)
		return op_control_receive(fd, timeout_ms, reply);
	if (errno == EAGAIN)
		return no_answer(timeout_ms);
	return errno == ENOENT || errno == ECONNREFUSED ? no_daemon() : unreachable_daemon();
}

struct op_error *op_control_ask(int session_dir, const char *request, int timeout_ms, char **reply)
{
	/*
	 * connect() follows links, so it is given the descriptor of the very file that is checked.
	 */
	OP_AUTO_CLOSE int fd =
		openat(session_dir, OP_CONTROL_SOCKET, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct stat info;

	if (fd < 0 || fstat(fd, &info))
		return errno == ENOENT || session_dir < 0 ? no_daemon() : unreachable_daemon();
	if (S_ISLNK(info.st_mode) || info.st_nlink > 1)
		return op_remedy(op_fail("'" OP_CONTROL_SOCKET
					 "' in the session directory is a link, "
					 "and could lead to another program's socket"),
				 "remove it; a daemon that is running makes its socket again");
	snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", fd);
	return ask(address, request, timeout_ms, reply);
}

struct op_error *op_control_ask_at(const char *name, const char *request, int timeout_ms)
{
	return ask(address_named(name), request, timeout_ms, NULL);
}

static struct op_error *listen_on(struct op_control_server *server, struct sockaddr_un address)
{
	*server = (struct op_control_server){
		.listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
	};
	if (server->listener < 0 || fchmod(server->listener, 0600) ||
	    bind(server->listener, (struct sockaddr *)&address, sizeof address) ||
	    listen(server->listener, OP_MOST_CLIENTS))
		return op_fail_errno("cannot create the control socket");
	return NULL;
}

struct op_error *op_control_listen(struct op_control_server *server, int session_dir)
{
	unlinkat(session_dir, OP_CONTROL_SOCKET, 0);
	return op_remedy(listen_on(server, address_in(session_dir)),
			 "choose a --session-dir on a local file system");
}

struct op_error *op_control_listen_at(struct op_control_server *server, const char *name)
{
	return listen_on(server, address_named(name));
}

/* Removes a connection from the server's list, and returns it. */
static int take_client(struct op_control_server *server, size_t at)
{
	int client = server->clients[at];

	memmove(server->clients + at, server->clients + at + 1,
		(--server->client_count - at) * sizeof *server->clients);
	return client;
}

static void receive(int client, struct op_control_call *call)
{
	struct ucred peer;
	socklen_t peer_size = sizeof peer;
	ssize_t size = recv(client, call->request, sizeof call->request - 1, MSG_DONTWAIT);

	if (size <= 0 || getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size)) {
		close(client);
		return;
	}
	call->request[size] = 0;
	call->fd = client;
	call->uid = peer.uid;
	call->privileged = !peer.uid || peer.uid == geteuid();
}

void op_control_answer(const struct op_control_call *call, op_request_handler *handle,
		       void *context)
{
	OP_AUTO_FREE char *reply = NULL;
	struct op_error *err = handle(context, call->request, call->privileged, &reply);

	op_control_send(call->fd, err, reply);
	op_error_free(err);
	close(call->fd);
}

bool op_control_take(struct op_control_server *server, int stop_fd, int timeout_ms,
		     struct op_control_call *call)
{
	struct pollfd waits[2 + OP_MOST_CLIENTS] = { { stop_fd, POLLIN, 0 },
						     { server->listener, POLLIN, 0 } };

	call->fd = -1;
	for (size_t i = 0; i < server->client_count; i++)
		waits[2 + i] = (struct pollfd){ server->clients[i], POLLIN, 0 };
	if (poll(waits, 2 + server->client_count, timeout_ms) <= 0)
		return true;
	for (size_t i = 0; i < server->client_count; i++) {
		if (waits[2 + i].revents) {
			receive(take_client(server, i), call);
			return !waits[0].revents;
		}
	}
	int client = waits[1].revents ? accept4(server->listener, NULL, NULL, SOCK_CLOEXEC) : -1;

	if (client < 0 && waits[1].revents && errno == EMFILE)
		/* The pause keeps the server from spinning until a descriptor is free. */
		poll(NULL, 0, 100);
	if (client >= 0 && server->client_count == OP_MOST_CLIENTS)
		close(take_client(server, 0));
	if (client >= 0)
		server->clients[server->client_count++] = client;
	return !waits[0].revents;
}

bool op_control_serve(struct op_control_server *server, int stop_fd, int timeout_ms,
		      op_request_handler *handle, void *context)
{
	struct op_control_call call;
	bool goes_on = op_control_take(server, stop_fd, timeout_ms, &call);

	if (call.fd >= 0)
		op_control_answer(&call, handle, context);
	return goes_on;
}

void op_control_close(struct op_control_server *server, int session_dir)
{
	if (server->listener >= 0 && session_dir >= 0)
		unlinkat(session_dir, OP_CONTROL_SOCKET, 0);
	op_close_at(&server->listener);
	while (server->client_count)
		close(take_client(server, 0));
}
