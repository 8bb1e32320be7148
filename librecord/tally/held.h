/* Stacks that are taken as a wait begins, and stored when it ends: perhaps in a later segment. */
#pragma once

#include "librecord/tally/tally.h"
#include "librecord/unwind/stacks.h"

struct op_held {
	unsigned references;
	bool truncated;
	uint32_t node;
	uint64_t numbered_in, used_ns; /* the second is the holder's */
	size_t count;
	struct op_frame frames[]; /* innermost first */
};

/* The `leaf` comes first, unless its object is NULL. */
struct op_held *op_hold(struct op_frame leaf, struct op_callers callers);
/* A sample's callers; and its own address too, if that is in user code. */
struct op_held *op_hold_sample(struct op_stacks *stacks, struct op_processes *all,
			       const struct op_record *record);
/* These three accept NULL. The node is that of the innermost frame, or 0. */
struct op_held *op_held_share(struct op_held *held);
void op_held_release(struct op_held *held);
uint32_t op_held_node(struct op_held *held, struct op_tally *tally);

/* What /proc tells of a thread that is blocked. It may have been elsewhere before `read_ns`. */
struct op_blocked {
	struct op_held *stack; /* the caller releases it */
	uint64_t read_ns, call, arguments[6];
};

/* Only two registers are known, so a function that keeps a frame pointer may cut the stack. */
bool op_read_blocked(struct op_stacks *stacks, struct op_processes *all, uint32_t pid, uint32_t tid,
		     size_t stack_size, struct op_blocked *blocked);
