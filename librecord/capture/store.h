/*
 * The threads that touch the disk. Jobs run in order, so a window is written only after its objects
 * have been identified and copied. No call here waits, except `op_store_close`.
 */
#pragma once

#include "libdb/segment/writer.h"
#include "librecord/capture/object.h"
#include "libutil/worker.h"

struct op_store;

/* A closed window. The store frees all of it. */
struct op_closed_window {
	struct op_commit commit; /* the store fills in the fresh images, from `objects` */
	OP_VEC(struct op_object *) objects;
	struct op_row *rows; /* what the groups point into */
	size_t row_count;
};

/* The arguments are borrowed. `notes` is called on the store's thread. */
struct op_error *op_store_open(const struct op_session *session, const char *set,
			       const struct op_header *header, const struct op_notes *notes,
			       struct op_store **out);
/* Finishes the jobs. Returns the first failure to write that nobody has been told of. */
struct op_error *op_store_close(struct op_store *store);

enum op_keep_when {
	OP_KEEP_IN_TURN,
	OP_KEEP_AT_ONCE, /* on a thread of its own, ahead of large copies: it may soon be
			    overwritten */
};

/* Identifies and copies an ELF file, or keeps a symbol list, unless that is already asked for. */
void op_store_keep(struct op_store *store, struct op_object *object, enum op_keep_when when);
/* Adds `size` bytes of `fd` from `offset`, to a JIT's log. Takes over `fd`. */
struct op_log_piece {
	struct op_object *log;
	struct op_origin origin;
	uint8_t flags;
	uint64_t earliest_ns, latest_ns, offset, size;
	int fd;
};
void op_store_append_log(struct op_store *store, const struct op_log_piece *piece);
void op_store_window(struct op_store *store, struct op_closed_window *window);
void op_store_seal(struct op_store *store);

/* How many copies with OP_KEEP_AT_ONCE are waiting. */
size_t op_store_backlog(const struct op_store *store);

/*
 * Calls `done` on the store's thread after the jobs so far. It gets a failure to write if the last
 * write failed or, with `takes_failure`, if any has since that was last given.
 */
typedef void op_store_done(void *context, struct op_error *err, struct op_counts *totals);
void op_store_then(struct op_store *store, bool takes_failure, op_store_done *done, void *context);
