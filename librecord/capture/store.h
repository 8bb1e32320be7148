/*
 * The store does the recorder's disk I/O on a thread of its own, so that the recorder never waits
 * for a disk. It appends windows of samples to the open segment, and has an image store
 * (image_store.h) keep what names them.
 *
 * Each call queues a job and returns at once; only closing waits. Jobs run in order, so
 * a window is written only after its objects have been identified.
 */
#pragma once

#include "libdb/segment/writer.h"
#include "libmetrics/common/sweep.h"
#include "librecord/capture/image_store.h"

struct op_store;

/* A window whose samples have all been counted. */
struct op_closed_window {
	struct op_commit commit; /* The store fills in `commit.fresh.images` from `objects`. */
	/* References to the objects that are new in the segment, in the order of their numbers. */
	OP_VEC(struct op_object *) objects;
	struct op_row *rows; /* The groups of `commit` point into this array. */
	size_t row_count;
	/* The window's metrics, which may still be on their way; or NULL if none are recorded. */
	struct op_sweep *sweep;
	OP_VEC(uint32_t) sampled; /* For each group, its position in `sweep->sampled`. */
};

/*
 * Starts a store, which takes over the writer and borrows the other arguments. Warnings go to
 * `notes`, from the store's thread.
 */
struct op_store *op_store_new(const struct op_session *session, struct op_writer *writer,
			      const struct op_header *header, const struct op_notes *notes);
/*
 * Finishes the jobs and frees the store. Returns the latest failure to write, unless
 * `op_store_then` has already taken it.
 */
struct op_error *op_store_close(struct op_store *store);

/* The result lasts as long as the store. */
struct op_image_store *op_store_images(const struct op_store *store);

/* Appends the window to the open segment. The store takes over all that `window` points to. */
void op_store_window(struct op_store *store, struct op_closed_window *window);
/* Ends the open segment. The next window starts a new segment, with empty tables. */
void op_store_seal(struct op_store *store);

/*
 * Returns the sums of all windows, also of those that are still queued, and adds a line for each
 * present fault. Any thread may call this. It does not wait for the disk.
 */
struct op_counts op_store_status(struct op_store *store, struct op_list *lines);
/* Returns the sums of a window's counts, as they go into the totals. */
struct op_counts op_store_sum(const struct op_store *store, const struct op_window *window);

/* The callback owns `err`. It may change `totals`, the running sums of the windows so far. */
typedef void op_store_done(void *context, struct op_error *err, struct op_counts *totals);
/*
 * Calls `done` on the store's thread after the jobs that are queued so far, indexing included.
 * `err` is set if the last write failed. With `takes_failure`, it is also set if any write has
 * failed since the previous such call.
 */
void op_store_then(struct op_store *store, bool takes_failure, op_store_done *done, void *context);
