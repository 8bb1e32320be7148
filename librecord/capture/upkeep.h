/*
 * Upkeep is what a daemon's store does for images/ after each window. It makes deleted files again,
 * retries what failed, and packs copies of the binaries that have earned one by their samples. The
 * held files belong to the store's thread. The work on binaries may be slow, so `op_upkeep_run` has
 * a thread of its own.
 */
#pragma once

#include "libdb/images/pack.h"
#include "librecord/capture/object.h"

/* An identified binary that the recorder knows. It is a copy, so the object may be gone. */
struct op_known_binary {
	char name[OP_KEPT_NAME_SIZE];
	char *path;
	struct stat seen;
	struct op_origin origin;
	int fd;		  /* A descriptor of the original if upkeep is likely to read it; or -1. */
	uint64_t samples; /* Those since the previous list. */
	bool has_failed;  /* Keeping it failed at first. */
	double heat;	  /* Upkeep sets this from the ledger. */
};

struct op_known_binaries {
	struct op_known_binary *at;
	size_t len, cap;
	bool are_being_kept; /* Some may still be waiting for their files, so none is mended. */
};

/* Adds the object if it is an identified binary, and resets its count of samples. */
void op_known_binaries_add(struct op_known_binaries *binaries, struct op_object *object);
void op_known_binaries_deinit(struct op_known_binaries *binaries);

/* Set `session` and `notes`, and zero the rest. */
struct op_upkeep {
	const struct op_session *session;
	const struct op_notes *notes;
	/* References to the objects whose `kept_fd` is open, and the count after the last sweep. */
	OP_VEC(struct op_object *) held;
	size_t swept_count;
	uint64_t held_checked_wall_ns; /* It is like `checked_wall_ns`, for the held files. */
	bool postpones_copies; /* The present run makes a copy only where it can make no index. */
	uint64_t checked_wall_ns; /* The time of change of images/ when all was last there, or 0. */
	struct op_packing large;  /* The copy that takes more than one window. */
	uint64_t large_step_ns;	  /* When that copy last grew. */
	uint64_t credit_bytes, credited_ns; /* How much may be compressed, as of that time. */
};

/* With `makes_copies` false, it only looks after the names. */
void op_upkeep_run(struct op_upkeep *upkeep, struct op_known_binaries *binaries, bool makes_copies);
/*
 * A symbol list or a JIT's log has no original to be made from again. So this holds the object's
 * file open, and if it is held already and has been deleted, restores it. It fails if the keeper
 * removed the file on purpose.
 */
struct op_error *op_upkeep_hold(struct op_upkeep *upkeep, struct op_object *object);
/* Restores every held file that was deleted, and lets go of the objects that are no longer used. */
void op_upkeep_restore_held(struct op_upkeep *upkeep);
void op_upkeep_deinit(struct op_upkeep *upkeep);
