/*
 * optop shows the hottest applications and symbols of the last few seconds. A feed supplies a
 * session that is being recorded. At each update, a snapshot sums the feed's latest samples into
 * entries, which are drawn on the screen or printed. A replay takes its snapshots from a stored
 * period instead, a window at a time.
 */
#pragma once

#include "libcli/query.h"

#include <sys/types.h>

/* A running daemon's session, or a temporary session that optop records with a child process. */
struct feed {
	char *session_dir;
	int pid; /* The only process that is sampled, or 0 for the whole machine. */
	/* The child that records, which is opscoped or operf; 0 if there is none. */
	pid_t recorder;
	int said; /* A memory file that collects the recorder's messages, or -1. */
	/* A child that outlives optop, to restore the terminal and remove a temporary session. */
	pid_t guardian;
	int lifeline;	/* A pipe to the guardian, which cleans up when the pipe closes. */
	bool has_ended; /* The process `pid` has ended, and the recording with it. */
};

/*
 * Attaches to the daemon in `given_dir`. If that is NULL, it attaches to opctl's daemon or to the
 * service; and if `pid` is set or neither runs, it starts a recorder.
 */
struct op_error *feed_open(struct feed *feed, const char *given_dir, int pid);
/* Opens a feed for a replay, which needs no daemon. */
struct op_error *feed_open_stored(struct feed *feed, const char *dir);
/* Fails if the daemon or the recorder has stopped, unless that is because the process ended. */
struct op_error *feed_check(struct feed *feed);
/*
 * Tells the guardian whether optop has changed the terminal's mode, which the guardian must then
 * restore if optop is killed.
 */
void feed_guard_terminal(const struct feed *feed, bool is_changed);
void feed_close(struct feed *feed);

/* The column that entries are sorted by. Only the groups of processes have the last two. */
enum order { BY_SELF, BY_TOTAL, BY_NAME, BY_IMAGE, BY_MEMORY, BY_DISK, ORDERS };

extern const char *const order_names[ORDERS + 1];

/* One line of a table: an application or a group of processes, or a symbol in one. */
struct entry {
	/*
	 * Indexes into the profile's images and symbols. An application's `symbol` is UINT32_MAX.
	 */
	uint32_t application, symbol;
	/* The interned name of its group, or NULL. A group's own line has no application. */
	const char *group;
	/*
	 * These are borrowed from the profile. `program` is the group's or the application's name.
	 */
	const char *name, *image, *program;
	/* The percentages of the event's weight in the entry itself, and with its callees. */
	double self, total;
	uint64_t samples; /* The samples in the entry itself, without its callees. */
	/* The last row that was added to `total`, so that a recursive stack counts once. */
	const struct op_profile_row *last;
	const struct op_subject
		*subject; /* A group's metrics, or NULL. `self` is then its share of a CPU. */
	double memory,
		disk; /* Its most resident bytes, and those that it reads and writes in a second. */
};

struct entries {
	struct entry *at;
	size_t len, cap;
};

struct snapshot {
	struct op_query query;
	struct op_profile *profile; /* NULL if there are no samples */
	char *problem;		    /* Why `profile` is NULL. */
	uint64_t wall_ns;	    /* The time that its title gives. */
	bool is_grouped;	    /* `applications` holds groups of processes. */
	uint32_t event;		    /* The index of the profile's event that is shown. */
	struct entries applications, symbols;
};

/* How the user has chosen to sort and filter the entries. */
struct choice {
	enum order order;
	bool is_reversed;
	char filter[128]; /* Only entries with this text in a name are shown. */
	bool is_grouped;  /* The upper table has the groups by `key`, and not applications. */
	enum op_group_key key;
	char *program; /* The only group or application whose symbols are shown, or NULL. */
};

struct job;

/*
 * Loads and sums the job's latest samples, or those of its replay's present step. The snapshot
 * borrows from the job, and the caller frees it with `snapshot_free`.
 */
struct snapshot *snapshot_take(const struct job *job);
void snapshot_free(struct snapshot *snapshot); /* Accepts NULL. */
/* Returns copies of the entries that `choice` selects, in its order. The caller frees `at`. */
struct entries snapshot_choose(const struct entries *all, const struct choice *choice);
/* Each of these returns one line of text, which the caller frees. */
char *snapshot_title(const struct snapshot *snapshot);
char *entry_heading(const struct snapshot *snapshot, bool of_symbols);
char *entry_text(const struct snapshot *snapshot, const struct entry *entry);

/*
 * Adds lines with the machine's gauges and what happened, if the snapshot has metrics. See
 * gauges.c.
 */
void snapshot_gauges(const struct snapshot *snapshot, struct op_list *lines);
/* Fills in the figures of a group's entry, from its `subject`. */
void group_measure(const struct snapshot *snapshot, struct entry *entry);
/* Returns a group's line, or without an entry the heading. The caller frees it. */
char *group_text(const struct snapshot *snapshot, const struct entry *entry);

/* These add lines about one symbol to `lines`: the tree of its callers, or its annotated code. */
void page_of_callers(struct snapshot *snapshot, const struct entry *entry, struct op_list *lines);
void page_of_code(struct snapshot *snapshot, const struct entry *entry, struct op_list *lines);

/* What one call of optop was asked to show, and its state. */
struct job {
	struct op_query_args args;
	struct feed feed;
	struct choice choice;
	uint64_t delay_ns; /* The time between two snapshots. */
	uint64_t span_ns;  /* How far back a snapshot looks. */
	uint64_t count;	   /* How many snapshots to take; 0 for no limit. */
	uint64_t top;	   /* The most entries in a printed table. */
	/* The windows of a replay, and the one that is shown. There are none in a live view. */
	OP_VEC(struct op_time_range) steps;
	size_t step;
	int signals; /* A signalfd for the signals that optop handles. */
};

/*
 * Waits until `until_ns`, for a signal or, with `with_keys`, for a key. Returns the signal's
 * number, SIGHUP if the terminal is gone, or else 0.
 */
int job_wait(const struct job *job, uint64_t until_ns, bool with_keys);
/* Runs the interactive screen until the user quits or the job ends. */
struct op_error *run_screen(struct job *job);
