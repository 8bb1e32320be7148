/*
 * What operf, ocount and optrace wait for: the end of their command or, with none, a signal. The
 * command is forked first and waits, so that measuring covers its whole life.
 */
#pragma once

#include "libctl/steering.h"
#include "libutil/text.h"

#include <sys/resource.h>
#include <sys/types.h>

enum { OP_CANNOT_RUN = 126, OP_NOT_FOUND = 127 }; /* exit statuses, as in a shell */

struct op_watch {
	pid_t child; /* 0 if there is none */
	int socket, signals;
	struct op_steering steering;
	int status; /* as from waitpid; or, if it could not be run, what a shell would exit with */
	struct rusage usage;
};

#define OP_WATCH_NONE                                                                              \
	{                                                                                          \
		.socket = -1, .signals = -1, .steering.server.listener = -1                        \
	}

/* The command may be empty. Call it before any thread starts. */
struct op_error *op_watch_begin(struct op_watch *watch, const struct op_list *command);
struct op_error *op_watch_release(struct op_watch *watch, const char *name); /* Lets it exec. */
/* Waits for at most that long, and may return sooner. False when it is over. Passes signals on. */
bool op_watch_continues(struct op_watch *watch, int timeout_ms, const struct op_steered *steered);
/* For a command that started paused. Warns if not. */
bool op_watch_was_resumed(const struct op_watch *watch, const char *tool);
/* Ends a command that was never released. */
void op_watch_end(struct op_watch *watch);
/* Reports the error, if any, and returns the exit status; or dies of the command's signal. */
struct op_tool;
int op_watch_finish(const struct op_tool *tool, struct op_error *err, int status);
