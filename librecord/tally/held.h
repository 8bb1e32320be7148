/* Stacks that are taken as a wait begins, and stored when it ends: perhaps in a later segment. */
#pragma once

#include "librecord/tally/tally.h"
#include "librecord/unwind/stacks.h"

/* A stack that is held. It is shared, and holds a reference to the object of each frame. */
struct op_held {
	unsigned references;
	enum op_cut cut;
	uint32_t caller;      /* The node of all the frames but the first, */
	uint64_t numbered_in; /* in the tables of the segment that this counts, from 1. */
	uint64_t used_ns;     /* For the holder's own use. */
	size_t count;
	struct op_frame frames[]; /* The innermost comes first. */
};

/* The `leaf` comes first, unless its object is NULL. */
struct op_held *op_hold(struct op_frame leaf, struct op_callers callers);
/* A sample's callers; and its own address too, if that is in user code. */
struct op_held *op_hold_sample(struct op_stacks *stacks, struct op_processes *all,
			       const struct op_record *record);
/* These four accept NULL. */
struct op_held *op_held_share(struct op_held *held);
void op_held_release(struct op_held *held);
/* The node of the innermost frame's caller, and that of the frame itself. Either may be 0. */
uint32_t op_held_caller(struct op_held *held, struct op_tally *tally);
uint32_t op_held_node(struct op_held *held, struct op_tally *tally);

/* What /proc tells of a thread that is blocked. It may have been elsewhere before `read_ns`. */
struct op_blocked {
	struct op_held *stack; /* the caller releases it */
	uint64_t read_ns, call, arguments[6];
};

/* Only two registers are known, so a function that keeps a frame pointer may cut the stack. */
bool op_read_blocked(struct op_stacks *stacks, struct op_processes *all, uint32_t pid, uint32_t tid,
		     size_t stack_size, struct op_blocked *blocked);
