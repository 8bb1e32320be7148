/* Gives settings their meaning, for opctl, the daemon and operf alike. */
#pragma once

#include "libctl/settings.h"
#include "libdb/retention/census.h"
#include "librecord/live.h"

/* Do not move it once it is made: its parts point at each other, and at the settings. */
struct op_setup {
	struct op_events events;
	struct op_list only_images;
	struct op_readers readers;
	struct op_limits limits;
	uint64_t queue_samples;
	unsigned chosen_separate; /* enum op_separate, before any event forced more */
	bool names_lib;		  /* the user asked for libraries under their applications */
	bool leaves_kernel_out;	  /* for lack of privilege */
	struct op_sampling sampling;
	struct op_recording recording; /* the caller adds the session, the set and the notes */
};

/* Checks every setting against this machine. `pid` is -1 for all of it. */
struct op_error *op_setup_init(struct op_setup *setup, const struct op_settings *settings, int pid);
/* With no events. The caller adds the probes. `stack_size` is as typed, or NULL. */
struct op_error *op_setup_init_for_probes(struct op_setup *setup, bool with_stacks,
					  const char *stack_size, int pid);
void op_setup_deinit(struct op_setup *setup);
/* Notes the options that an event forces, what is really sampled, and a costly rate. */
void op_setup_explain(const struct op_setup *setup, const struct op_notes *notes);

/* The settings of a daemon's session, which need not exist. The service's are checked, line by
 * line. */
struct op_error *op_setup_load(const char *session_dir, struct op_settings *settings);
struct op_error *op_setup_limits(const struct op_settings *settings, struct op_limits *limits);
/* Applies the readers to the session and the files at its top. */
struct op_error *op_setup_share(struct op_session *session, struct op_readers readers);
/* The words for --separate that give these flags. The caller frees it. */
char *op_separate_text(unsigned separate);
struct op_error *op_separate_parse(const char *text, unsigned *separate);
/* Accepts the log topics of OProfile's tools, which all mean the same here. */
struct op_error *op_check_topics(char **values);
