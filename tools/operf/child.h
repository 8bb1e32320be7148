/* The profiled command: it is forked first and waits, so that sampling covers its whole life. */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

#include <signal.h>

struct child {
	pid_t pid; /* 0 if there is none */
	int socket;
};

/* The command will run with `signals` as its mask. */
struct op_error *child_fork(struct child *child, const struct op_list *command,
			    const sigset_t *signals);
/* Lets it exec. On failure, `*status` is what a shell would exit with. */
struct op_error *child_release(struct child *child, const char *name, int *status);
/* Ends one that was never released, and waits for it. */
void child_abandon(struct child *child);
