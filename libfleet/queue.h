/*
 * The local store, as the queue of what is to be sent. Whoever receives it says how far it has come
 * in each boot's windows; a round is the next run of them, all from one segment and one hour.
 */
#pragma once

#include "libpp/model/profile.h"

struct op_progress {
	uint64_t session, boot; /* hashes of their IDs */
	uint64_t next;		/* the first window that has not been sent */
};

/* Zeroed but for the session, which is OP_SESSION_CLOSED, and the first members. */
struct op_queue {
	const char *session_dir, *set;
	const struct op_notes *notes;
	uint64_t oldest_wall_ns; /* what ended before then is not wanted */
	uint64_t newest_wall_ns; /* nor, unless this is 0, what ends after then */

	struct op_session session;
	struct op_outlines outlines;
	OP_VEC(uint64_t) sessions;	 /* one, unless it is empty or was damaged */
	OP_VEC(struct op_progress) sent; /* the caller fills it in after each survey */
};

struct op_backlog {
	uint64_t windows, from_wall_ns;
	uint64_t removed; /* windows that went before they were sent */
};

/* Zeroed is empty. */
struct op_round {
	struct op_strings strings;
	struct op_header header;
	OP_VEC(struct op_window) windows; /* of the whole segment */
	size_t first, end;		  /* those that are in the round */
	struct op_progress before;
	uint64_t missed; /* windows before it that can no longer be sent */
	struct op_query query;
	struct op_profile *profile; /* its intervals are those windows */
};

uint64_t op_fleet_hash(const void *bytes, size_t size); /* IDs are stored, so it never changes. */

/* Also keeps any other sender out, until `op_queue_release`. */
struct op_error *op_queue_survey(struct op_queue *queue, bool locks);
void op_queue_release(struct op_queue *queue);
struct op_backlog op_queue_backlog(const struct op_queue *queue);

/*
 * Leaves `end` 0 if nothing is due. The first window begins before `before.next` if it was merged
 * with some that were sent. The caller may move `first` back.
 */
struct op_error *op_round_plan(struct op_round *round, const struct op_queue *queue);
/* The error's errnum is ESTALE if the windows have been merged meanwhile. */
struct op_error *op_round_load(struct op_round *round, const struct op_queue *queue);
/* The first window of the batch that this one is in; and the window after the batch that begins
 * with it. */
size_t op_round_batch_start(const struct op_round *round, size_t window);
size_t op_round_batch_end(const struct op_round *round, size_t first);
void op_round_deinit(struct op_round *round);
