/* opfdo's parts. */
#pragma once

#include "libcli/query.h"
#include "libfdo/fdata.h"
#include "libutil/program.h"

#define NO_LIMIT UINT64_MAX

enum profiler { PROFILER_AUTO, PROFILER_COUNTERS, PROFILER_BRANCHES };

struct job {
	const char *binary_path, *output;
	struct op_list training, checks, measures; /* commands */
	struct op_list counts;			   /* to read; or the one to write */
	uint64_t level, runs, dump_seconds;
	enum profiler profiler;
	bool measures_checks, verbose;
};

/* In stage.c: a temporary directory, in which each candidate in turn runs under one path. */
struct stage {
	char *dir;
	char *path; /* what {} stands for */
};

/* The original's neighbours are linked to, so that $ORIGIN and paths relative to it lead on. */
struct op_error *stage_open(struct stage *stage, const struct op_binary *binary, const char *typed);
void stage_close(struct stage *stage); /* Removes it. Accepts a zeroed one. */
char *stage_file(const struct stage *stage, const char *name); /* The caller frees it. */
/* Runs a command with the stage's file of that name as {}. `prefix`, which may be NULL, runs the
 * shell. */
struct op_error *stage_run(const struct stage *stage, const char *candidate, const char *command,
			   const char *const *prefix, struct op_run *run);
/* Fails if it cannot be written, or is the binary. */
struct op_error *check_output(const char *path, const struct op_binary *binary);
/* Makes `path` a copy, at once or not at all. */
struct op_error *install_file(const char *from, const char *path, mode_t mode);
struct op_error *install_bytes(struct op_cursor bytes, const char *path, mode_t mode);

/* In bolt.c. */
struct op_error *bolt_find(char **path);
struct op_error *bolt_check_input(const struct op_binary *binary);
/* The result writes PREFIX.PID.fdata; or with `dump_seconds`, PREFIX.fdata for it and its forks. */
struct op_error *bolt_instrument(const char *bolt, const struct job *job, const char *input,
				 const char *prefix, const char *output);
struct op_error *bolt_optimize(const char *bolt, const struct job *job, const char *input,
			       const char *counts, const char *output);

/* In trial.c. Both use the stage's files "original" and "optimised". */
struct op_error *check_original(const struct stage *stage, const struct op_list *commands,
				struct op_run *expected);
struct op_error *check_optimised(const struct stage *stage, const struct op_list *commands,
				 const struct op_run *expected);
struct op_error *time_both(const struct stage *stage, const struct op_list *commands, uint64_t runs,
			   bool are_checks);

/* In loop.c. */
struct op_error *instrument(const struct job *job);
struct op_error *
optimize(const struct job *job); /* After training, if the job has commands for that. */
/* In export.c. */
struct op_error *export_profile(const struct job *job, unsigned kind, struct op_query *query);
struct op_error *load_usage(struct op_usage *usage, struct op_query *query,
			    struct op_profile **profile);
