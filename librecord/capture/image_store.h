/*
 * The image store "keeps" objects (object.h): it puts their names, and perhaps copies of them, in
 * the session's images/ directory.
 *
 * An object is identified on the store's thread (store.h), in order with the windows. Another
 * thread then indexes or copies each binary. Unless it says otherwise, a call here queues a job and
 * returns at once.
 */
#pragma once

#include "librecord/capture/upkeep.h"
#include "libutil/worker.h"

struct op_image_store;

/* The arguments are borrowed. `worker` is the store's thread. */
struct op_image_store *op_image_store_new(const struct op_session *session,
					  struct op_worker *worker, const struct op_notes *notes);
/* Finishes the jobs. The store's thread must have ended. */
void op_image_store_free(struct op_image_store *store);

enum op_keep_when {
	OP_KEEP_IN_TURN, /* The file is copied after the jobs that are already queued. */
	/*
	 * The file may soon be overwritten, so the second thread copies it ahead of those jobs.
	 * Where copies must be earned, that is only a snapshot, and the object is not `wanted` yet.
	 */
	OP_KEEP_AT_ONCE,
};

/*
 * Identifies and keeps an ELF file, or stores the symbol list of kernel code. It does nothing if
 * the object is already `wanted`.
 */
void op_image_store_keep(struct op_image_store *store, struct op_object *object,
			 enum op_keep_when when);

/* A range of bytes in a JIT's perf map or jitdump file. See librecord/process/jit.h. */
struct op_log_piece {
	struct op_object *log;		 /* The JIT object whose log receives the bytes. */
	struct op_origin origin;	 /* It says who could read the JIT's file. */
	uint8_t flags;			 /* A set of enum op_jit_piece. */
	uint64_t earliest_ns, latest_ns; /* The JIT wrote the bytes between these times. */
	uint64_t offset, size;		 /* The range in `fd`. */
	int fd;
};

/* Appends the piece to its log. The store takes over `piece->fd`. */
void op_image_store_append_log(struct op_image_store *store, const struct op_log_piece *piece);
/* Runs upkeep (upkeep.h) for the binaries, and takes over the list. */
void op_image_store_upkeep(struct op_image_store *store, struct op_known_binaries binaries);
/* Removes all snapshots. They expire only as windows end, so call this when sampling stops. */
void op_image_store_drop_snapshots(struct op_image_store *store);
/*
 * While this is on, the store makes no copy that only fills the cache. It still keeps every
 * binary's names. Any thread may call this.
 */
void op_image_store_postpone_copies(struct op_image_store *store, bool postpones);
/* Returns how many copies with OP_KEEP_AT_ONCE have yet to finish. */
size_t op_image_store_backlog(const struct op_image_store *store);

/* The next three are for the store's thread, and the first two of them wait. */

/*
 * Makes the files that a window refers to reach the disk before the window does. Binaries get only
 * two seconds from `queued_ns`, so that one that is slow to index holds up nobody's samples.
 */
void op_image_store_sync(struct op_image_store *store, uint64_t queued_ns);
/* Waits until every binary is indexed, and for up to two seconds of upkeep. */
void op_image_store_settle(struct op_image_store *store);
/* The entry borrows the object's strings, except for its problem, which is kept in `problems`. */
struct op_image_info op_image_store_describe(struct op_image_store *store,
					     const struct op_object *object,
					     struct op_list *problems);
