/*
 * A watch runs the command of operf, ocount or optrace, and waits for the command to end. With no
 * command, it waits for a signal. The command is forked first and held before its exec, so that the
 * tool can set up and then measure the command's whole life.
 */
#pragma once

#include "libctl/steering.h"
#include "libpmu/sampling/sampling.h"
#include "libutil/text.h"

#include <sys/resource.h>
#include <sys/types.h>

struct op_tool;

enum { OP_CANNOT_RUN = 126, OP_NOT_FOUND = 127 }; /* These are a shell's exit statuses. */

struct op_watch {
	pid_t child; /* The command's process, or 0 if there is no command. */
	int socket;  /* Releases the child, and brings back the errno of a failed exec. */
	int signals; /* A signalfd for the signals that end the watch or are passed on. */
	struct op_steering steering;
	/* The command's status from waitpid; or OP_CANNOT_RUN or OP_NOT_FOUND. */
	int status;
	/* The caller may set these three. The watch is over once all the processes have ended. */
	const struct op_pids *processes;
	uint64_t duration_ns; /* It counts from the first wait. 0 means that there is no limit. */
	bool is_timer;	      /* The command only says how long to watch those processes. */
	uint64_t due_ns;
	bool has_ended, was_stopped; /* The command has ended; and the watch has told it to. */
	struct rusage usage;	     /* What the command used. It is set when the command ends. */
};

#define OP_WATCH_NONE                                                                              \
	{                                                                                          \
		.socket = -1, .signals = -1, .steering.server.listener = -1                        \
	}

/*
 * Blocks the watched signals, and forks the command unless it is empty. Call this before any thread
 * starts.
 */
struct op_error *op_watch_begin(struct op_watch *watch, const struct op_list *command);
/* Lets the command exec. `name` is what an error calls the command. */
struct op_error *op_watch_release(struct op_watch *watch, const char *name);
/*
 * Waits for at most `timeout_ms`, while it serves the command's steering requests and passes
 * signals on to the command. Returns false once the watch is over.
 */
bool op_watch_continues(struct op_watch *watch, int timeout_ms, const struct op_steered *steered);
/* Whether a command that started paused ever resumed. If it did not, this prints a warning. */
bool op_watch_was_resumed(const struct op_watch *watch, const char *tool);
/* Closes the watch, and ends the command if it was never released. */
void op_watch_end(struct op_watch *watch);
/*
 * Prints `err`, if there is one, and returns the tool's exit status. If a signal ended the command,
 * this raises the same signal instead.
 */
int op_watch_finish(const struct op_tool *tool, struct op_error *err, int status);
