/*
 * A "saved" sample can be counted at any later time, also in another segment. It owns its labels
 * and its frames, and holds a reference to each of their objects.
 */
#pragma once

#include "librecord/tally/tally.h"

struct op_saved {
	uint64_t hash; /* Samples of one process with the same hash would make the same row. */
	size_t size;   /* The bytes that it takes. */
	struct op_object *application;
	char *cgroup;
	uint64_t born_ns;
	uint32_t event, pid, tid, cpu;
	enum op_cut cut;
	enum op_reason reason;
	struct op_woven stack; /* It may be empty. */
};

/*
 * Copies the stack whose innermost frame is `leaf`, which the tally has only just numbered, and
 * adds to `hash` and `size`.
 */
void op_saved_copy_stack(struct op_saved *saved, const struct op_tally *tally, struct op_node leaf);
void op_saved_free(struct op_saved *saved);
