/* Runs other programs to their end, with no shell. */
#pragma once

#include "libutil/error.h"
#include "libutil/text.h"

/* Zeroed but for what is given. */
struct op_run {
	const char *const *argv; /* ends with NULL; the first is looked for in PATH */
	struct op_cursor input;
	/*
	 * Unless this is 0, the program gets a session of its own, with no terminal, which is
	 * killed after that long or when one of `op_block_endings`' signals is pending.
	 */
	uint64_t limit_ns;

	struct op_buffer out, err; /* at most OP_MOST_OUTPUT bytes each */
	int status;		   /* as from wait() */
	uint64_t real_ns;
};

#define OP_MOST_OUTPUT OP_GIB
#define OP_AUTO_RUN OP_AUTO(op_run_deinit)

/* Holds the signals that end a tool back, so that it can tidy up; or lets them through. */
void op_block_endings(bool blocks);
/* Fails only if it could not be run, said too much, or was killed here: with ETIMEDOUT or EINTR. */
struct op_error *op_run(struct op_run *run);
/* Also fails, with the program's last words, unless its status is 0. */
struct op_error *op_run_to_success(struct op_run *run);
struct op_error *op_explain_run(struct op_run *run, const char *subject); /* That error. */
char *op_describe_status(int status); /* "exited with status 3". The caller frees it. */
void op_run_deinit(struct op_run *run);

/* The real path of what execvp would run, or else of a file so named. The caller frees it. */
char *op_program_path(const char *command);
bool op_is_program_file(const char *path); /* An ELF file, or a script that starts with #!. */
/* As execvp, but a binary that the kernel refuses is not given to sh as a script. Returns errno. */
int op_exec(char *const *argv);
/*
 * The real path of one of LLVM's programs, or NULL: in $OPSCOPE_LLVM alone if that is set, or else
 * the newest in /usr/lib/llvm-N/bin, or else in PATH. The caller frees it.
 */
char *op_find_llvm(const char *name);
