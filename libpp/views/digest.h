/*
 * A digest is a profile, or two that are compared, reduced to what a flame graph needs. It has one
 * tree of stacks, in which the root's children are the applications or the groups of processes, and
 * rows that say which context had how many samples at each node.
 *
 * Its strings are borrowed from the profiles, which need OP_DEPTH_STACKS.
 */
#pragma once

#include "libpp/model/profile.h"

/*
 * What kind of code a function is, which decides its colour. The HTML viewer relies on these
 * numbers.
 */
enum op_function_kind {
	OP_FUNCTION_OTHER,
	OP_FUNCTION_APPLICATION,
	OP_FUNCTION_PROGRAM,
	OP_FUNCTION_LIBRARY,
	OP_FUNCTION_KERNEL,
	OP_FUNCTION_JIT,
};

/* The numbers of the two functions that every digest has: "all" for the root, and "[folded]". */
enum { OP_DIGEST_ALL, OP_DIGEST_FOLDED };

struct op_digest_function {
	/* The interned text that identifies the function, in both profiles if two are compared. */
	const char *key;
	/* `image` is a whole path. */
	const char *name, *image;
	enum op_function_kind kind;
};

struct op_digest_node {
	uint32_t parent, function;
};

struct op_digest_context {
	/* The name of the cgroup, or of what else the query groups by. */
	const char *cgroup;
	uint32_t event;	      /* The newer profile's number for the event. */
	uint32_t application; /* The function that stands for the application. */
	/*
	 * Each may be OP_MERGED. A comparison merges the first three in both profiles, and the
	 * interval in the older one.
	 */
	uint32_t cpu, tgid, tid, interval;
	/*
	 * It is a flag, but a wide one, because a context is hashed as bytes and must have no
	 * padding.
	 */
	uint64_t is_older;
};

struct op_digest_row {
	uint32_t node, context;
	uint64_t samples, weight;
};

/* A zeroed digest is empty. */
struct op_digest {
	OP_VEC(struct op_digest_function) functions;
	/* The root is node 0, and the rest follow depth-first, with the heaviest child first. */
	OP_VEC(struct op_digest_node) nodes;
	OP_VEC(struct op_digest_context) contexts;
	OP_VEC(struct op_digest_row) rows; /* They are in order of node. */
	/*
	 * For each context, the fraction that one unit of weight is of its event's total in its
	 * profile.
	 */
	double *share_of_weight;
	/* The digest's numbers for the newer profile's symbols and contexts. */
	uint32_t *function_of_symbol, *context_of;
	/*
	 * The threshold of the last folding, and the share of the weight whose stacks it changed.
	 * Both are fractions of one.
	 */
	double folded_below, folded;
};

/*
 * Fills in a zeroed digest. `older` is NULL unless two profiles are compared. It fails if an event
 * is in only one of the two.
 */
struct op_error *op_digest_build(struct op_digest *digest, struct op_profile *newer,
				 struct op_profile *older);
/*
 * Makes the tree smaller by replacing the frames that have less than `least_share` with one frame
 * called [folded]. A leaf stays, below that frame, if its function's self weight in the whole
 * digest reaches the share. Every remaining node keeps its total.
 */
void op_digest_fold(struct op_digest *digest, double least_share);
void op_digest_deinit(struct op_digest *digest);
