/* Notices the happenings of processes: OOM kills, crashes, restarts of a service and new builds. */
#pragma once

#include "libmetrics/common/host.h"
#include "libmetrics/process/accounts.h"

/* Zero it, and set `host`, which is borrowed. */
struct op_changes {
	struct op_host *host;
	struct op_map ended;  /* For a service's main program, when it last ended. */
	struct op_map builds; /* For a program's path, a hash of the build that last ran. */
	uint64_t oom_kills;   /* How many victims have been named. The owner may reset it. */
};

/* A "main" process is one whose parent is in another cgroup. */
void op_changes_start(struct op_changes *changes, const struct op_process_info *main,
		      uint64_t wall_ns);
/* The account has its end and its status, if that is known. */
void op_changes_exit(struct op_changes *changes, const struct op_account *account, bool is_main,
		     bool is_oom_victim);
/*
 * Looks at the binary of a process that is still running at the end of a window. One that was
 * running before the recording began is only remembered.
 */
void op_changes_run(struct op_changes *changes, const struct op_process_info *process, bool is_new);
void op_changes_deinit(struct op_changes *changes);
