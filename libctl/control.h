/*
 * The control protocol, for both of its ends. The daemon listens on a Unix socket in its session
 * directory. A client connects, sends one request and gets one reply, each a single packet. Whoever
 * can read the session can connect, but only root and the daemon's own user may send a request
 * other than OP_REQUEST_FLUSH.
 */
#pragma once

#include "libutil/error.h"

#include <poll.h>

#define OP_CONTROL_SOCKET "control"

/* A request is one of these words. "save" and "mark" are followed by a space and a name. */
#define OP_REQUEST_FLUSH "flush"
#define OP_REQUEST_START "start"
#define OP_REQUEST_STOP "stop"
#define OP_REQUEST_RESET "reset"
#define OP_REQUEST_RELOAD "reload"
#define OP_REQUEST_SAVE "save"
#define OP_REQUEST_MARK "mark"
#define OP_REQUEST_STATUS "status"
#define OP_REQUEST_SHUTDOWN "shutdown"

#define OP_LONGEST_MARK 200 /* The most bytes in a bookmark's name. */

/*
 * Sends a request to a session's daemon, and waits for the reply. The caller frees `*reply`, and
 * `reply` may be NULL. The error's errnum is ESRCH if no daemon listens, and ETIMEDOUT if the
 * daemon does not answer in time. A link in the place of the socket is refused.
 */
struct op_error *op_control_ask(int session_dir, const char *request, int timeout_ms, char **reply);

/* Does the same with a socket in the abstract namespace, and discards the reply's text. */
struct op_error *op_control_ask_at(const char *name, const char *request, int timeout_ms);

/* Sends a reply, which is `err` or, if that is NULL, `text`. The call never blocks. */
void op_control_send(int fd, const struct op_error *err, const char *text);
/* Sends `err` as the reply, frees it, and closes the connection. */
void op_control_refuse(int fd, struct op_error *err);
/* Tells the client that its reply will be late, so that it waits ten seconds longer. */
void op_control_ask_patience(int fd);
/* Waits for a reply, and returns the error that it holds or sets `*reply` as above. */
struct op_error *op_control_receive(int fd, int timeout_ms, char **reply);

#define OP_MOST_CLIENTS 32

struct op_control_server {
	int listener; /* The listening socket, or -1. */
	size_t client_count;
	/*
	 * The connections that have sent no request yet, oldest first. When the array is full, a
	 * new connection replaces the oldest.
	 */
	int clients[OP_MOST_CLIENTS];
};

/*
 * Answers one request: it sets `*reply`, which the server frees, or returns an error for the
 * client. `privileged` says that the client is root or the server's own user.
 */
typedef struct op_error *op_request_handler(void *context, const char *request, bool privileged,
					    char **reply);

/*
 * Listens in a session directory. Any socket there is replaced, so the caller must hold the
 * session's lock.
 */
struct op_error *op_control_listen(struct op_control_server *server, int session_dir);
/* Listens in the abstract namespace, for `op_control_ask_at`. */
struct op_error *op_control_listen_at(struct op_control_server *server, const char *name);

/* A request that has been received. */
struct op_control_call {
	int fd; /* The connection, which the receiver answers and closes; -1 if no request came. */
	uint32_t uid;
	bool privileged; /* The client is root or the server's own user. */
	char request[1024];
};

/*
 * Waits up to `timeout_ms`, and then accepts one connection or receives one request. A silent
 * client never blocks the server. Returns false once `stop_fd` is readable.
 */
bool op_control_take(struct op_control_server *server, int stop_fd, int timeout_ms,
		     struct op_control_call *call);
/* Answers a call with `handle`, and closes its connection. */
void op_control_answer(const struct op_control_call *call, op_request_handler *handle,
		       void *context);
/* Does what `op_control_take` does, and answers any request at once. */
bool op_control_serve(struct op_control_server *server, int stop_fd, int timeout_ms,
		      op_request_handler *handle, void *context);
/* Closes all connections, and removes the socket from `session_dir` unless that is -1. */
void op_control_close(struct op_control_server *server, int session_dir);
