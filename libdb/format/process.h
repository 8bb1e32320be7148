/*
 * An entry of a segment's table of processes. It says who a process was; what the process used, and
 * how it ended, are among the metrics (metrics.h). A process that runs another program, or changes
 * its user or cgroup, gets a further entry.
 *
 * A "pool" is an entry that stands for many processes with the same name, user, cgroup and job.
 * Short processes that come in great numbers are pooled as they are recorded, and light ones as
 * history is folded.
 */
#pragma once

#include "libutil/base.h"

/* Its strings are borrowed and never NULL. It is hashed as bytes, so it must have no padding. */
struct op_process_info {
	const char *name;	  /* The program, and an interpreter's script: "python3 app.py". */
	const char *command_line; /* It is "" if it was not stored. It may hold secrets. */
	const char *user;	  /* The effective user's name, or else number. */
	const char *cgroup;
	const char *container; /* It is "" outside a container. */
	const char *job;       /* The nearest ancestor that a person would name; often itself. */
	uint64_t start_wall_ns;
	uint32_t pid;	     /* It is 0 for a pool, which has no start or command line either. */
	uint32_t parent_pid; /* It is 0 for a pool whose processes have different parents. */
	uint32_t uid, unused;
};

#define OP_UNKNOWN_NAME "[unknown]"
/* It stands in for an entry that was lost, and for the process of samples that have none. */
extern const struct op_process_info op_unknown_process;
/* The pool of the processes that are not told apart at all. */
extern const struct op_process_info op_other_processes;

/* Returns the entry of the pool in which this process would be. */
struct op_process_info op_pool_of(struct op_process_info process);

/* These two return what a cgroup's path tells, or NULL. The caller frees the result. */
char *op_cgroup_unit(const char *cgroup); /* The innermost systemd service or scope. */
/* The container's ID of 64 hex digits, or the name of an LXC or systemd-nspawn container. */
char *op_cgroup_container(const char *cgroup);
#define OP_CONTAINER_ID_LENGTH 64
#define OP_SHORT_ID_LENGTH 12
