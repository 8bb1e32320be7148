/*
 * How a program reaches the operf or ocount that started it. That tool listens on an abstract
 * socket, and puts its name and a secret in the environment. So requests get through from a
 * grandchild that has closed its descriptors or changed its user, and not from a stranger.
 */
#pragma once

#include "libctl/control.h"

#define OP_REQUEST_PAUSE "pause"
#define OP_REQUEST_RESUME "resume"

/*
 * What the tool does for each request. It has done so by the time that the program's call returns.
 */
struct op_steered {
	struct op_error *(*mark)(void *context, const char *text);
	void (*hold)(void *context, bool is_paused);
	void *context;
};

struct op_steering {
	struct op_control_server server;
	char secret[33];
	bool has_resumed;
};

/* Sets the environment, for the children that are started after it. */
struct op_error *op_steering_open(struct op_steering *steering);
/* As `op_control_serve`. */
bool op_steering_serve(struct op_steering *steering, int stop_fd, int timeout_ms,
		       const struct op_steered *steered);
/* The program's end. It is no error if no tool started it, or that one has ended. */
struct op_error *op_steering_ask(const char *request);
