/*
 * The keeper is a thread that holds a session directory to its limits on size and age while a
 * recorder writes to it. It works in passes of "tidying", which downsample or remove old segments,
 * and remove the kept images that nothing needs (retention/retention.h).
 *
 * Every call is thread-safe, and accepts a NULL keeper for a session that has no limits.
 */
#pragma once

#include "libdb/disk.h"
#include "libdb/ledger.h"
#include "libdb/session.h"
#include "libutil/clock.h"

#include <limits.h>

/* Why a user's names were refused or removed. */
#define OP_OVER_FAIR_SHARE "room was short, and its owner's binaries and JIT maps took the most"

struct op_limits {
	uint64_t bytes, age_ns; /* 0 means no limit. */
	/*
	 * The user has not set both limits. Segments that have no outline file are then spared,
	 * because they were stored before there were limits.
	 */
	bool are_defaults;
	struct op_keep_free keep_free;
	/* A binary is copied only once its samples earn that, and copies have a fixed share. */
	bool earns_copies;
	bool is_set_by_disk; /* `bytes` comes from keep-free, and not from max-size. */
};

/* A request for room in the cache of copies. */
struct op_copy_request {
	uint64_t bytes;
	uint32_t owner_uid;
	double worth;  /* From op_ledger_worth. With 0, no other copy is evicted for this one. */
	bool may_wait; /* The caller can wait two seconds for a pass. */
	char name[NAME_MAX + 1]; /* The binary's kept name. It may be empty if `worth` is 0. */
};

/* A list of users, whose owner frees `at`. */
struct op_uids {
	uint32_t *at;
	size_t len, cap;
};

static inline bool op_uids_have(const struct op_uids *uids, uint32_t wanted)
{
	OP_EACH (uid, *uids)
		if (*uid == wanted)
			return true;
	return false;
}

/* The arguments and the result of one pass of tidying. */
struct op_tidying {
	const struct op_session *session;
	const struct op_limits *limits;
	const struct op_notes *notes; /* Each step is logged here. */
	uint64_t wanted_bytes;	      /* How much room to make for names, if that is possible. */
	struct op_list *damaged; /* Segments that cannot be merged. The pass adds to the list. */
	/*
	 * Whether a file in images/ is pinned. If it is not and `remove` is set, this removes the
	 * file under the same lock, and returns true if the removal fails.
	 */
	bool (*is_pinned)(void *context, const char *name, bool remove);
	bool (*must_stop)(void *context); /* Whether to end the pass early. */
	void *context;

	uint64_t free_bytes; /* The pass sets this to how much may be added before the next pass. */

	struct op_ledger *ledger;	    /* It may be NULL. */
	uint32_t wanted_by;		    /* The user who is charged for `wanted_bytes`. */
	struct op_copy_request wanted_copy; /* Its worth is 0 if none is wanted. */
	uint64_t held_bytes; /* It is carried from pass to pass, for op_census_limits_on. */

	/* The pass sets the rest. */
	uint64_t limit_bytes;	   /* The limit on size with keep-free applied. */
	uint64_t free_cache_bytes; /* How much may be added in copies. */
	bool has_cache;
	bool has_unindexed_copies; /* Indexing a copy failed, and should be tried again. */
	struct op_uids barred; /* They may add no names until the next pass. The caller frees it. */
	/* Tells folding where functions are. The tidier may set it; NULL keeps addresses. */
	struct op_function_finder *(*new_finder)(int images_dir);
};

/* Runs one pass, on the keeper's thread. */
typedef struct op_error *op_tidier(struct op_tidying *tidying);

/*
 * Starts the thread and its first pass. The session must be locked. The keeper borrows the session
 * and the notes.
 */
struct op_keeper *op_keeper_start(const struct op_session *session, struct op_limits limits,
				  op_tidier *tidy, const struct op_notes *notes);
/* Ends the thread after the step that it is in, and frees the keeper. */
void op_keeper_stop(struct op_keeper *keeper);

/* Interrupts any pass, and asks for one with these limits. */
void op_keeper_set_limits(struct op_keeper *keeper, struct op_limits limits);
/* Asks for a pass, and does not wait for it. */
void op_keeper_wake(struct op_keeper *keeper);
/* Asks for a pass if there has been none lately, and does not wait. Call it regularly. */
void op_keeper_tick(struct op_keeper *keeper);
/* Counts bytes that were written without op_keeper_admit. It does not wait. */
void op_keeper_count(struct op_keeper *keeper, uint64_t added_bytes);
/* Waits for the passes that have been asked for. Only replays need it. */
void op_keeper_wait(struct op_keeper *keeper);
/*
 * Reserves room for names that are charged to a user, or fails with ENOSPC. It may wait two seconds
 * for a pass to make room.
 */
struct op_error *op_keeper_admit(struct op_keeper *keeper, uint32_t owner_uid, uint64_t bytes);
/* The same for a copy. After a refusal, a pass may make room for the next attempt. */
struct op_error *op_keeper_admit_copy(struct op_keeper *keeper,
				      const struct op_copy_request *request);
/* The same for a short-lived file, which only gets room that is free already. */
struct op_error *op_keeper_lend(struct op_keeper *keeper, uint64_t bytes);
/* Gives back room that was reserved and is not used. */
void op_keeper_refund(struct op_keeper *keeper, uint64_t bytes);
bool op_keeper_earns_copies(struct op_keeper *keeper); /* See `struct op_limits`. */
/* These two return what the keeper owns or borrows, or NULL for a NULL keeper. */
struct op_ledger *op_keeper_ledger(const struct op_keeper *keeper);
const struct op_notes *op_keeper_notes(const struct op_keeper *keeper);
/*
 * Whether the open segment, of this age, should be sealed: it is large or old beside the limits, or
 * names were refused for lack of room. Only sealed segments can be downsampled or removed.
 */
bool op_keeper_wants_seal(struct op_keeper *keeper, uint64_t age_ns);
/* Tells the keeper that the recorder has started a new segment. */
void op_keeper_begin_segment(struct op_keeper *keeper);

/*
 * The files in images/ that have a pinned kept name (images/kept.h) are not removed for want of a
 * stored sample that refers to them. Pins are counted, so each needs its own unpin.
 */
void op_keeper_pin(struct op_keeper *keeper, const char *name);
void op_keeper_unpin(struct op_keeper *keeper, const char *name);

/* Between these calls the keeper touches no file, so that sets can be renamed and removed. */
void op_keeper_hold(struct op_keeper *keeper);
void op_keeper_release(struct op_keeper *keeper);
/* Returns why the last pass failed or left work undone, or NULL. The caller frees the text. */
char *op_keeper_problem(struct op_keeper *keeper);
