/*
 * opfdo optimises a linked binary with BOLT, guided by counts of how often its branches were taken.
 * It trains the binary to get the counts, rewrites it, checks that the result behaves as the
 * original does, and times both. It also exports a stored profile for compilers and linkers.
 */
#pragma once

#include "libcli/query.h"
#include "libfdo/fdata.h"
#include "libutil/program.h"

#define NO_LIMIT UINT64_MAX /* As a time limit, this lets a command run for ever. */

/*
 * How training gets its counts: from an instrumented copy, or from sampled branch records.
 * PROFILER_AUTO tries branch records first.
 */
enum profiler { PROFILER_AUTO, PROFILER_COUNTERS, PROFILER_BRANCHES };

/* What one call of opfdo was asked to do. */
struct job {
	const char *binary_path, *output; /* An export with no output goes to stdout. */
	/* Shell commands, in which {} stands for the binary. */
	struct op_list training, checks, measures;
	/* The paths of counts to read; or, to train or instrument, the one path to write. */
	struct op_list counts;
	uint64_t level;	       /* The optimisation level, from 1 to 3. */
	uint64_t runs;	       /* How often each binary is timed; 0 skips the timing. */
	uint64_t dump_seconds; /* How often an instrumented copy writes counts; 0 for at exit. */
	enum profiler profiler;
	bool measures_checks; /* The timed commands are the checks, so outputs must match too. */
	bool verbose;
};

/*
 * A stage is a temporary directory that holds the candidates, which are versions of the binary such
 * as "original" and "optimised". Each candidate runs under the same path, so that no output depends
 * on which one runs.
 */
struct stage {
	char *dir;
	char *path; /* The path that replaces {} in a command. */
};

/*
 * Creates the stage, with the candidate "original". `typed` is the binary's path as the user gave
 * it. The stage links to the files around the binary, so that $ORIGIN and paths relative to the
 * binary still work.
 */
struct op_error *stage_open(struct stage *stage, const struct op_binary *binary, const char *typed);
/* Removes the directory. Accepts a zeroed stage. */
void stage_close(struct stage *stage);
/* Returns the path of a file in the stage. The caller frees it. */
char *stage_file(const struct stage *stage, const char *name);
/*
 * Runs a shell command with a candidate as {}, and fails if the command never opened the candidate.
 * `prefix` is NULL, or the words of a program such as operf that runs the shell.
 */
struct op_error *stage_run(const struct stage *stage, const char *candidate, const char *command,
			   const char *const *prefix, struct op_run *run);
/* Fails if `path` cannot be written, or is the binary itself. */
struct op_error *check_output(const char *path, const struct op_binary *binary);
/*
 * These two replace `path` atomically, with an ELF file or with bytes. The umask applies to `mode`.
 */
struct op_error *install_file(const char *from, const char *path, mode_t mode);
struct op_error *install_bytes(struct op_cursor bytes, const char *path, mode_t mode);

/* Finds llvm-bolt and checks its version. The caller frees `*path`, even after an error. */
struct op_error *bolt_find(char **path);
/* Fails, with the reason, if BOLT cannot rewrite this binary. */
struct op_error *bolt_check_input(const struct op_binary *binary);
/*
 * Writes an instrumented copy of `input` to `output`. Each process of the copy writes its counts to
 * PREFIX.PID.fdata. With the job's `dump_seconds`, a process and its forks share PREFIX.fdata.
 */
struct op_error *bolt_instrument(const char *bolt, const struct job *job, const char *input,
				 const char *prefix, const char *output);
/* Writes `input` to `output`, optimised at the job's level with the .fdata file `counts`. */
struct op_error *bolt_optimize(const char *bolt, const struct job *job, const char *input,
			       const char *counts, const char *output);

/*
 * Runs each check twice with the original, and fails if the two runs differ. `expected` has an
 * entry for each command, and receives the results.
 */
struct op_error *check_original(const struct stage *stage, const struct op_list *commands,
				struct op_run *expected);
/*
 * Runs each check with the optimised binary, and fails if its output or status is not as expected.
 */
struct op_error *check_optimised(const struct stage *stage, const struct op_list *commands,
				 const struct op_run *expected);
/*
 * Times both candidates in alternating runs, and prints the change with its confidence interval.
 * With `are_checks`, their outputs must also match.
 */
struct op_error *time_both(const struct stage *stage, const struct op_list *commands, uint64_t runs,
			   bool are_checks);

/*
 * Carries out --instrument: writes an instrumented copy, and prepares the directory for its counts.
 */
struct op_error *instrument(const struct job *job);
/* Trains the binary or reads the job's counts, and then optimises, checks, times and writes it. */
struct op_error *optimize(const struct job *job);
/* Carries out --export. `kind` is 0 for llvm, 1 for bolt and 2 for order. */
struct op_error *export_profile(const struct job *job, unsigned kind, struct op_query *query);
/*
 * Loads the query's profile, which the caller frees, and adds its samples, calls and branches in
 * `usage->binary` to `usage`.
 */
struct op_error *load_usage(struct op_usage *usage, struct op_query *query,
			    struct op_profile **profile);
