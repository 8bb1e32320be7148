/*
 * Holds a session directory to its limits while a recorder writes to it, on a thread of its own.
 * Every call is thread-safe, and accepts NULL for a session that has no limits.
 */
#pragma once

#include "libdb/session.h"
#include "libutil/clock.h"

struct op_limits {
	uint64_t bytes, age_ns; /* 0 for none */
	/*
	 * A segment with no outline was stored under no limit, and stays until the user sets both.
	 */
	bool are_defaults;
};

/* What the keeper gives to a pass of tidying, which removes and downsamples files. */
struct op_tidying {
	const struct op_session *session;
	const struct op_limits *limits;
	const struct op_notes *notes; /* is told of each step */
	uint64_t wanted_bytes;	      /* room to make, if that can be done at all */
	struct op_list *damaged;      /* segments that cannot be merged; it is added to */
	/*
	 * Whether the recorder has the image in hand. If not, and with `remove`, this removes it.
	 */
	bool (*is_pinned)(void *context, const char *name, bool remove);
	bool (*must_stop)(void *context);
	void *context;

	uint64_t free_bytes; /* set: what may be added before the next tidying is due */
};

typedef struct op_error *op_tidier(struct op_tidying *tidying);

/* The session is locked, and like the notes is borrowed. */
struct op_keeper *op_keeper_start(const struct op_session *session, struct op_limits limits,
				  op_tidier *tidy, const struct op_notes *notes);
void op_keeper_stop(struct op_keeper *keeper); /* Ends after the step that it is in. */

/* These three never wait. The first has it tidy soon; the second, if it has not done so lately. */
void op_keeper_wake(struct op_keeper *keeper);
void op_keeper_tick(struct op_keeper *keeper);
void op_keeper_count(struct op_keeper *keeper, uint64_t added_bytes);
void op_keeper_wait(struct op_keeper *keeper); /* For the tidying that has been asked for. */
/* Counts a file that is about to be written. It may wait two seconds for room to be made. */
struct op_error *op_keeper_admit(struct op_keeper *keeper, uint64_t bytes);
/* Whether the open segment has grown large or old beside the limits. Only sealed ones can go. */
bool op_keeper_wants_seal(struct op_keeper *keeper, uint64_t age_ns);
void op_keeper_begin_segment(struct op_keeper *keeper);

/* A file in images/ is not removed while it is pinned, though no stored sample refers to it. */
void op_keeper_pin(struct op_keeper *keeper, const char *name);
void op_keeper_unpin(struct op_keeper *keeper, const char *name);

/* Between these two it touches nothing, so that sets can be renamed and removed. */
void op_keeper_hold(struct op_keeper *keeper);
void op_keeper_release(struct op_keeper *keeper);
/* Why the last tidying failed, or NULL. The caller frees it. */
char *op_keeper_problem(struct op_keeper *keeper);
