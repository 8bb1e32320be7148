/*
 * A setup is a set of settings that has been checked against this machine, in the form that the
 * recorder takes: a sampling, which says what to ask of the kernel, and a recording, which says
 * what to do with the samples. opctl, the daemon and operf all make theirs here.
 */
#pragma once

#include "libconfig/file.h"
#include "libdb/retention/census.h"
#include "librecord/live.h"

/* Do not move a setup once it is initialized, because its members point at each other. */
struct op_setup {
	struct op_config config;
	struct op_events events; /* The config's events, looked up on this machine. */
	struct op_cpus skipped;	 /* The CPUs that take no samples. */
	char *skipped_text;	 /* Those of them that are online, or NULL. */
	struct op_readers readers;
	struct op_limits limits;
	bool leaves_kernel_out; /* The user lacks the privilege to sample the kernel. */
	struct op_sampling sampling;
	struct op_recording recording; /* The caller adds the session, the set and the notes. */
};

/*
 * Parses the settings, and checks them against this machine. `pid` is the process to sample, or -1
 * for the whole machine. The caller releases the setup even after an error.
 */
struct op_error *op_setup_init(struct op_setup *setup, const struct op_settings *settings, int pid);
/*
 * The same for a trace, which has no events. The caller adds the probes. `stack_size` is the text
 * of --stack-size, or NULL.
 */
struct op_error *op_setup_init_for_probes(struct op_setup *setup, bool with_stacks,
					  const char *stack_size, int pid);
void op_setup_deinit(struct op_setup *setup);
/* Returns a sentence about the CPUs that are not sampled, or NULL. The caller frees it. */
char *op_setup_describe_cpus(const struct op_setup *setup);
/* Tells the user of options that an event forces, of stand-in events, and of a costly rate. */
void op_setup_explain(const struct op_setup *setup, const struct op_notes *notes);

/* Opens all that the recording would open in the kernel, and closes it again. */
struct op_error *op_setup_try(struct op_setup *setup, const struct op_notes *notes);

/* Checks each setting of a file against this machine, so that an error can name its line. */
struct op_error *op_setup_check_lines(const struct op_settings *settings);
/*
 * Reads the settings of a daemon's session directory, which need not exist. The service's are
 * checked line by line.
 */
struct op_error *op_setup_load(const char *session_dir, struct op_settings *settings);
struct op_limits op_setup_limits(const struct op_config *config);
/* Lets the readers read the session, its settings and its log, and use its control socket. */
struct op_error *op_setup_share(struct op_session *session, struct op_readers readers);
