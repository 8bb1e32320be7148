/* A job is what one call of operf was asked to record. */
#pragma once

#include "libcli/cli.h"
#include "libcli/setup.h"

struct job {
	/* The command to run. With --system-wide or --pid, it only sets how long to record. */
	struct op_list command;
	/* A running process to sample, -1 for the whole machine, or 0 for the command. */
	int pid;
	struct op_pids pids;  /* All those of --pid, of which `pid` is the first. */
	uint64_t duration_ns; /* It is 0 if there is no limit. */
	const char *session_dir;
	/* These are --append, --verbose, --paused and --quiet. */
	bool append, verbose, starts_paused, is_quiet;
	struct op_settings settings;
};

/*
 * Records the job. `*status` becomes the command's status from waitpid, or 126 or 127 if the
 * command could not be run.
 */
struct op_error *record(const struct job *job, int *status);
