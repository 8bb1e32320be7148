/* What operf was asked to record. */
#pragma once

#include "libcli/cli.h"
#include "libcli/setup.h"

struct job {
	struct op_list command; /* beside the machine, it only says for how long */
	int pid;		/* of a running process, -1 for the machine, or 0 for the command */
	const char *session_dir;
	bool append, verbose, starts_paused;
	struct op_settings settings;
};

/* `*status` is the command's, as from waitpid; or an exit status if it could not be run. */
struct op_error *record(const struct job *job, int *status);
