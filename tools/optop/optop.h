/* optop's parts: where the samples come from, what they add up to, and the screen. */
#pragma once

#include "libcli/query.h"

#include <sys/types.h>

/* In feed.c: a running daemon's session, or a temporary one that a recorder of our own fills. */
struct feed {
	char *session_dir;
	int pid;	/* the one process that is sampled, or 0 */
	pid_t recorder; /* 0 with a daemon */
	int said;	/* a file with the recorder's messages */
	pid_t guardian; /* it outlives us, to tidy up */
	int lifeline;	/* a pipe to it */
	bool has_ended;
};

/* `given_dir` may be NULL. */
struct op_error *feed_open(struct feed *feed, const char *given_dir, int pid);
/* Fails if the daemon or the recorder has stopped, unless that is because the process ended. */
struct op_error *feed_check(struct feed *feed);
/* Has the terminal's present mode undone, should we be killed in it; or no longer. */
void feed_guard_terminal(const struct feed *feed, bool is_changed);
void feed_close(struct feed *feed);

/* In snapshot.c. */
enum order { BY_SELF, BY_TOTAL, BY_NAME, BY_IMAGE, ORDERS };

struct entry {
	uint32_t application, symbol; /* of the profile; an application's entry has no symbol */
	const char *name, *image, *program;
	double self, total; /* percent */
	uint64_t samples;
	const struct op_profile_row *last; /* a recursive stack counts once */
};

struct entries {
	struct entry *at;
	size_t len, cap;
};

struct snapshot {
	struct op_query query;
	struct op_profile *profile; /* NULL if there are no samples */
	char *problem;		    /* why not */
	uint32_t event;
	struct entries applications, symbols;
};

struct choice {
	enum order order;
	bool is_reversed;
	char filter[128];
	char *program; /* the one application whose symbols are shown, or NULL */
};

/* Of the last `span_ns`. Do not move it. */
struct snapshot *snapshot_take(const struct op_query *query, const char *session_dir,
			       uint64_t span_ns);
void snapshot_free(struct snapshot *snapshot); /* Accepts NULL. */
/* Copies of the entries that the choice lets through, in its order. Free `at`. */
struct entries snapshot_choose(const struct entries *all, const struct choice *choice);
/* Lines of text, which the caller frees. */
char *snapshot_title(const struct snapshot *snapshot);
char *entry_heading(const struct snapshot *snapshot, bool of_symbols);
char *entry_text(const struct snapshot *snapshot, const struct entry *entry);

/* In pages.c: text about one symbol. */
void page_of_callers(struct snapshot *snapshot, const struct entry *entry, struct op_list *lines);
void page_of_code(struct snapshot *snapshot, const struct entry *entry, struct op_list *lines);

struct job {
	struct op_query_args args;
	struct feed feed;
	struct choice choice;
	uint64_t delay_ns, span_ns, count, top;
	int signals; /* a signalfd */
};

/*
 * In main.c. Waits until then, for a key if `with_keys`, or for a signal, whose number it returns.
 */
int job_wait(const struct job *job, uint64_t until_ns, bool with_keys);
/* In screen.c. */
struct op_error *run_screen(struct job *job);
