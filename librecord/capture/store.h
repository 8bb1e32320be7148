/*
 * The store does the recorder's disk I/O on threads of its own, so that the recorder never
 * waits for a disk. It "keeps" objects (object.h), by copying them into the session's images/
 * directory, and it appends windows of samples to the open segment.
 *
 * Each call queues a job and returns at once; only opening and closing wait. Jobs run in order, so
 * a window is written only after its objects have been identified. Another thread then indexes
 * or copies each binary, and a window waits at most two seconds for that.
 */
#pragma once

#include "libdb/segment/writer.h"
#include "librecord/capture/upkeep.h"
#include "libutil/worker.h"

struct op_store;

/* A window whose samples have all been counted. */
struct op_closed_window {
	struct op_commit commit; /* The store fills in `commit.fresh.images` from `objects`. */
	/* References to the objects that are new in the segment, in the order of their numbers. */
	OP_VEC(struct op_object *) objects;
	struct op_row *rows; /* The groups of `commit` point into this array. */
	size_t row_count;
};

/*
 * Starts a store that writes to the sample set named `set`. The arguments are borrowed. Warnings go
 * to `notes`, from the store's thread.
 */
struct op_error *op_store_open(const struct op_session *session, const char *set,
			       const struct op_header *header, const struct op_notes *notes,
			       struct op_store **out);
/*
 * Finishes the jobs and frees the store. Returns the latest failure to write, unless
 * `op_store_then` has already taken it.
 */
struct op_error *op_store_close(struct op_store *store);

enum op_keep_when {
	OP_KEEP_IN_TURN, /* The file is copied after the jobs that are already queued. */
	/* The file may soon be overwritten, so the second thread copies it ahead of those jobs.
	 * Where copies must be earned, that is only a snapshot, and the object is not `wanted` yet.
	 */
	OP_KEEP_AT_ONCE,
};

/*
 * Identifies and keeps an ELF file, or stores the symbol list of kernel code. It does nothing if
 * the object is already `wanted`.
 */
void op_store_keep(struct op_store *store, struct op_object *object, enum op_keep_when when);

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
void op_store_append_log(struct op_store *store, const struct op_log_piece *piece);
/* Appends the window to the open segment. The store takes over all that `window` points to. */
void op_store_window(struct op_store *store, struct op_closed_window *window);
/* Runs upkeep (upkeep.h) for the binaries, and takes over the list. */
void op_store_upkeep(struct op_store *store, struct op_known_binaries binaries);
/* Removes all snapshots. They expire only as windows end, so call this when sampling stops. */
void op_store_drop_snapshots(struct op_store *store);
/* Ends the open segment. The next window starts a new segment, with empty tables. */
void op_store_seal(struct op_store *store);
/*
 * While this is on, the store makes no copy that only fills the cache. It still keeps every
 * binary's names. Any thread may call this.
 */
void op_store_postpone_copies(struct op_store *store, bool postpones);

struct op_store_status {
	struct op_counts totals; /* The sums of all windows, also of those that are still queued. */
	char *problem;		 /* Why the last write failed, or NULL. The caller frees it. */
	uint64_t stalled_ns;	 /* For how long windows have been queued and none was written. */
};

/* Any thread may call this. It does not wait for the disk. */
struct op_store_status op_store_status(struct op_store *store);
/* Returns the sums of a window's counts, as they go into the totals. */
struct op_counts op_store_sum(const struct op_store *store, const struct op_window *window);

/* Returns how many copies with OP_KEEP_AT_ONCE have yet to finish. */
size_t op_store_backlog(const struct op_store *store);

/* The callback owns `err`. It may change `totals`, the running sums of the windows so far. */
typedef void op_store_done(void *context, struct op_error *err, struct op_counts *totals);
/*
 * Calls `done` on the store's thread after the jobs that are queued so far, indexing included.
 * `err` is set if the last write failed. With `takes_failure`, it is also set if any write has
 * failed since the previous such call.
 */
void op_store_then(struct op_store *store, bool takes_failure, op_store_done *done, void *context);
