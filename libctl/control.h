/*
 * The daemon's control socket, in its session directory. A client connects, sends one request and
 * gets one reply, each a single packet. Whoever can read the session can connect, but the daemon
 * takes only OP_REQUEST_FLUSH from anyone but its own user.
 */
#pragma once

#include "libutil/error.h"

#include <poll.h>

#define OP_CONTROL_SOCKET "control"

/* A request is one of these words, and for "save" and "mark" a space and a name. */
#define OP_REQUEST_FLUSH "flush"
#define OP_REQUEST_START "start"
#define OP_REQUEST_STOP "stop"
#define OP_REQUEST_RESET "reset"
#define OP_REQUEST_SAVE "save"
#define OP_REQUEST_MARK "mark"
#define OP_REQUEST_STATUS "status"
#define OP_REQUEST_SHUTDOWN "shutdown"

#define OP_LONGEST_MARK 200

/*
 * The caller frees `*reply`; `reply` may be NULL. The error's errnum is ESRCH if no daemon
 * listens, and ETIMEDOUT if it does not answer.
 */
struct op_error *op_control_ask(int session_dir, const char *request, int timeout_ms, char **reply);

/* The same for a socket with an abstract name, in place of one in a directory. */
struct op_error *op_control_ask_at(const char *name, const char *request, int timeout_ms);

/* Sends an error, or else the text, as one packet; and receives such a packet. */
void op_control_send(int fd, const struct op_error *err, const char *text);
struct op_error *op_control_receive(int fd, int timeout_ms, char **reply);

#define OP_MOST_CLIENTS 32

struct op_control_server {
	int listener;
	size_t client_count;
	int clients[OP_MOST_CLIENTS]; /* oldest first; that one makes way for a new one */
};

/* Sets `*reply`, which the server frees, or returns an error for the client. */
typedef struct op_error *op_request_handler(void *context, const char *request, bool privileged,
					    char **reply);

/* Replaces a stale socket, so the caller must hold the session's lock. */
struct op_error *op_control_listen(struct op_control_server *server, int session_dir);
struct op_error *op_control_listen_at(struct op_control_server *server, const char *name);
/* Serves what comes in one wait. Never waits for a client. False once
 * `stop_fd` is readable. */
bool op_control_serve(struct op_control_server *server, int stop_fd, int timeout_ms,
		      op_request_handler *handle, void *context);
void op_control_close(struct op_control_server *server, int session_dir);
