/*
 * Finds other programs, and runs them to completion with their output captured. No shell is used.
 */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

/* One run of a program. The caller sets up to three fields, and zeroes the rest. */
struct op_run {
	const char *const *argv; /* It ends with NULL. The first word is looked for in PATH. */
	struct op_cursor input;	 /* The program's standard input. */
	/*
	 * A time limit, or 0 for none. With a limit, the program runs in a new session, with no
	 * terminal. Its process group is killed when the time is up, or when a signal that
	 * `op_block_exit_signals` has blocked is pending.
	 */
	uint64_t limit_ns;

	/* The results: standard output and standard error, of at most OP_MOST_OUTPUT bytes each. */
	struct op_buffer out, err;
	int status;	  /* The status that wait() gave. */
	uint64_t real_ns; /* The elapsed time. */
};

#define OP_MOST_OUTPUT OP_GIB
#define OP_AUTO_RUN OP_AUTO(op_run_deinit)

/* Blocks or unblocks the signals that terminate a tool, so that the tool can clean up first. */
void op_block_exit_signals(bool blocks);
/*
 * Runs the program, whose own exit status is never an error. It is an error if the program cannot
 * be started, prints too much, or is killed for the time limit (ETIMEDOUT) or a signal (EINTR).
 */
struct op_error *op_run(struct op_run *run);
/* Does the same, and also returns the error of `op_explain_run` unless the status is 0. */
struct op_error *op_run_to_success(struct op_run *run);
/* Returns an error that says how `subject` ended, and quotes the end of its standard error. */
struct op_error *op_explain_run(struct op_run *run, const char *subject);
/* Returns a phrase such as "exited with status 3". The caller frees it. */
char *op_describe_status(int status);
void op_run_deinit(struct op_run *run);

/*
 * Returns the real path of what execvp would run or, failing that, of the file `command`. The
 * caller frees it.
 */
char *op_program_path(const char *command);
/* Tells whether the file is an ELF file, or a script that starts with #!. */
bool op_is_program_file(const char *path);
/*
 * Works as execvp does, but does not hand an ELF file that the kernel refuses to sh as a script. If
 * it returns, the result is the errno.
 */
int op_exec(char *const *argv);
/*
 * Returns the real path of one of LLVM's programs, or NULL. If OPSCOPE_LLVM is set, only that
 * directory is searched. Otherwise the newest /usr/lib/llvm-N/bin comes first, and then PATH. The
 * caller frees the path.
 */
char *op_find_llvm(const char *name);
