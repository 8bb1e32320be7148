/*
 * Names a program from its command line, and decides which job a process belongs to. These are pure
 * functions. A name never includes an argument other than a script's, because names are not
 * private.
 *
 * A job is the nearest ancestor that a person would name: a script, a build tool, a cron entry, or
 * a program that was started by itself.
 */
#pragma once

#include "libutil/cursor.h"

/* What a program means for the jobs of its children. */
enum op_role {
	OP_ORDINARY, /* It is a job unless it is part of one. */
	OP_JOB,	     /* A script or a build tool is always a job. */
	OP_WRAPPER,  /* It only runs another program, as sudo and "sh -c" do. */
	OP_SHELL, /* A shell with no script. It is a wrapper, or in its own session a launcher. */
	OP_LAUNCHER,  /* Each of its children starts a job, as with init and sshd. */
	OP_SCHEDULER, /* A launcher whose name is shown with those jobs, such as cron. */
};

/* It owns its strings. */
struct op_program {
	char *name;  /* Such as "redis-server" or "python3 app.py". */
	char *title; /* What it is called as a job: the script without its interpreter. */
	char *entry; /* For "sh -c", the first program that the text runs, or NULL. */
	enum op_role role;
};

/*
 * `arguments` each end with a NUL. One that lacks its NUL has been cut, and is ignored. `folder` is
 * the last part of the process's working directory, or "".
 */
struct op_program op_program_of(const char *comm, struct op_cursor arguments, const char *folder);
struct op_program op_kernel_program(const char *comm);
struct op_program op_program_copy(const struct op_program *program);
void op_program_deinit(struct op_program *program);

/* Returns the arguments with spaces between them, cut to a bounded length. The caller frees it. */
char *op_command_line_of(struct op_cursor arguments);

/* What a process has inherited. It owns its strings, each of which may be NULL. */
struct op_lineage {
	char *job, *scheduler;
};

/* Returns the name of a process's job, such as "backup.sh (cron)". The caller frees it. */
char *op_job_of(const struct op_program *program, const struct op_lineage *lineage,
		bool leads_session);
/* Returns what the process's children inherit. */
struct op_lineage op_lineage_below(const struct op_program *program,
				   const struct op_lineage *lineage, bool leads_session);
void op_lineage_deinit(struct op_lineage *lineage);
