/*
 * Steering is how a measured program pauses, resumes or bookmarks its own measurement. The tool
 * that started the program (operf, ocount or optrace) listens on an abstract socket, and puts the
 * socket's name and a secret in the environment. A request therefore gets through from a grandchild
 * that has closed its descriptors or changed its user, but not from another process.
 */
#pragma once

#include "libctl/control.h"

#define OP_REQUEST_PAUSE "pause"
#define OP_REQUEST_RESUME "resume"

/* The tool's handlers for requests. The program's call returns only after its handler has. */
struct op_steered {
	struct op_error *(*mark)(void *context, const char *text); /* Adds a bookmark. */
	void (*hold)(void *context, bool is_paused); /* Pauses or resumes measuring. */
	void *context;
};

struct op_steering {
	struct op_control_server server;
	char secret[33];  /* In hex. Every request must start with the secret. */
	bool has_resumed; /* The program has asked to resume at least once. */
};

/* Starts listening, and sets the environment for children that start later. */
struct op_error *op_steering_open(struct op_steering *steering);
/*
 * Serves at most one request, as `op_control_serve` does. Returns false once `stop_fd` is readable.
 */
bool op_steering_serve(struct op_steering *steering, int stop_fd, int timeout_ms,
		       const struct op_steered *steered);
/*
 * Sends a request from the measured program. It is no error if no tool started the program, or if
 * the tool has ended.
 */
struct op_error *op_steering_ask(const char *request);
