/*
 * Treats the local session directory as the queue of windows to send. The receiver says how far it
 * has come in each boot's windows. A round is the next run of windows to send, all from one segment
 * and one hour. A batch is the part of a round that begins in one slot of five minutes.
 */
#pragma once

#include "libpp/model/profile.h"

/* How far the receiver has come in the windows of one session and boot. */
struct op_progress {
	uint64_t session, boot; /* The op_fleet_hash of the session's UUID, and of the boot's ID. */
	uint64_t next; /* The sequence number of the first window that has not been sent. */
};

/* What a receiver takes, besides the samples of events. */
enum op_cargo {
	OP_CARRIES_RESOURCES =
		1, /* Memory, I/O and waits. Memory that was given back has its own rows. */
	OP_CARRIES_PROCESSES = 2, /* A context's `owner` is from `op_process_entry`. */
	OP_CARRIES_METRICS = 4,	  /* The machine's. */
};

/* Set the first six members, set `session` to OP_SESSION_CLOSED, and zero the rest. */
struct op_queue {
	const char *session_dir, *set;
	const struct op_notes *notes;
	uint64_t oldest_wall_ns; /* A window that ends before this time is not sent. */
	/* A window that ends after this time is held back, unless this is 0. */
	uint64_t newest_wall_ns;
	unsigned cargo; /* A set of enum op_cargo. */

	struct op_session session;
	struct op_outlines outlines;
	/*
	 * The hashes of the set's session UUIDs. There is one, unless the set is empty or damaged.
	 */
	OP_VEC(uint64_t) sessions;
	OP_VEC(struct op_progress) sent; /* The caller fills this in after each survey. */
};

/* What has yet to be sent. */
struct op_backlog {
	/* How many windows there are, and when their first segment starts. */
	uint64_t windows, from_wall_ns;
	uint64_t removed; /* How many windows were removed before they could be sent. */
};

/* A zeroed round is empty. */
struct op_round {
	struct op_strings strings; /* It owns the strings of `header` and `windows`. */
	struct op_header header;
	OP_VEC(struct op_window) windows; /* All the windows of the segment. */
	size_t first, end;		  /* The range of `windows` that is in the round. */
	struct op_progress before;	  /* The receiver's progress before this round. */
	uint64_t missed; /* How many windows before the round can no longer be sent. */
	struct op_query query;
	struct op_profile *profile; /* The round's samples, with an interval for each window. */
};

/* The hash from which IDs are made. Servers store the IDs, so it must never change. */
uint64_t op_fleet_hash(const void *bytes, size_t size);

/*
 * Opens the session and reads its outlines afresh. With `locks`, it waits for any other sender, and
 * keeps the others out until op_queue_release.
 */
struct op_error *op_queue_survey(struct op_queue *queue, bool locks);
/* Closes the session and frees the survey. The queue can be surveyed again. */
void op_queue_release(struct op_queue *queue);
struct op_backlog op_queue_backlog(const struct op_queue *queue);

/*
 * Chooses the next round's windows, or leaves `end` at 0 if none is due. The first window begins
 * before `before.next` if it was merged with windows that were sent. The caller may move `first`
 * back before it loads the round.
 */
struct op_error *op_round_plan(struct op_round *round, const struct op_queue *queue);
/* Loads `round->profile`. The error's errnum is ESTALE if the windows have since been merged. */
struct op_error *op_round_load(struct op_round *round, const struct op_queue *queue);
/* Returns the position of the first window of the batch that holds `window`. */
size_t op_round_batch_start(const struct op_round *round, size_t window);
/* Returns the position after the last window of the batch that begins at `first`. */
size_t op_round_batch_end(const struct op_round *round, size_t first);
void op_round_deinit(struct op_round *round);
