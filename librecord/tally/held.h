/*
 * A held stack is taken when a wait or a system call begins, and is stored only when that ends. By
 * then another segment may be open, with new numbers for its nodes (tally.h). So a held stack keeps
 * the frames themselves, and gets its nodes when they are needed. Not thread-safe.
 */
#pragma once

#include "librecord/tally/tally.h"
#include "librecord/unwind/stacks.h"

/* It is reference-counted, and holds a reference to the object of each frame. */
struct op_held {
	unsigned references;
	enum op_cut cut;      /* It says why the outermost frames are missing, or is OP_WHOLE. */
	uint32_t caller;      /* The cached result of `op_held_caller`. */
	uint64_t numbered_in; /* The segment in which `caller` is valid, counted from 1; or 0. */
	uint64_t copied_ns;   /* When the stack was copied. Only the off-CPU profiler sets this. */
	size_t count;
	struct op_frame frames[]; /* The innermost frame comes first. */
};

/*
 * Makes a stack of `leaf` and its callers. A leaf whose object is NULL is left out. The caller
 * releases the result.
 */
struct op_held *op_hold(struct op_frame leaf, struct op_callers callers);
/*
 * Makes a stack of a sample's callers, with the sampled address as its leaf if that is in user
 * code. The caller releases the result.
 */
struct op_held *op_hold_sample(struct op_stacks *stacks, struct op_processes *all,
			       const struct op_record *record);

/* The next four functions accept NULL for `held`. */

/* Adds a reference, and returns the stack. */
struct op_held *op_held_share(struct op_held *held);
void op_held_release(struct op_held *held);
/* Returns the open segment's node for the second frame, or 0 if there is no such frame. */
uint32_t op_held_caller(struct op_held *held, struct op_tally *tally);
/* Returns the open segment's node for the innermost frame, or 0 if the stack is empty. */
uint32_t op_held_node(struct op_held *held, struct op_tally *tally);

/* What /proc/TID/syscall and the thread's memory show of a thread that is blocked. */
struct op_blocked {
	struct op_held *stack; /* The caller releases it. */
	uint64_t read_ns; /* When /proc was read. Before then the thread may have been elsewhere. */
	uint64_t call; /* The number of the system call, or UINT64_MAX if the thread is in none. */
	uint64_t arguments[6];
};

/*
 * Unwinds a blocked thread from at most `stack_size` bytes of its stack. Returns false if the
 * thread is running or cannot be read. /proc gives only the stack pointer and the program counter,
 * so the stack may be cut at a function that needs its frame pointer.
 */
bool op_read_blocked(struct op_stacks *stacks, struct op_processes *all, uint32_t pid, uint32_t tid,
		     size_t stack_size, struct op_blocked *blocked);
