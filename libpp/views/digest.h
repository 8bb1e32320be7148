/*
 * A profile, or two that are compared, reduced to what a picture needs: one tree of stacks with the
 * applications on top, and rows that say who had samples at which node. Strings are borrowed from
 * the profiles, which need OP_DEPTH_STACKS.
 */
#pragma once

#include "libpp/model/profile.h"

/* The viewer knows these numbers. */
enum op_function_kind {
	OP_FUNCTION_OTHER,
	OP_FUNCTION_APPLICATION,
	OP_FUNCTION_PROGRAM,
	OP_FUNCTION_LIBRARY,
	OP_FUNCTION_KERNEL,
	OP_FUNCTION_JIT,
};

enum { OP_DIGEST_ALL, OP_DIGEST_FOLDED }; /* the first two of every digest */

struct op_digest_function {
	const char *key;
	const char *name, *image;
	enum op_function_kind kind;
};

struct op_digest_node {
	uint32_t parent, function;
};

struct op_digest_context {
	const char *cgroup;
	uint32_t event;			   /* of the newer profile */
	uint32_t application;		   /* a function */
	uint32_t cpu, tgid, tid, interval; /* or OP_MERGED, as all four are for the older profile */
	uint64_t is_older;
};

struct op_digest_row {
	uint32_t node, context;
	uint64_t samples, weight;
};

/* Zeroed is empty. */
struct op_digest {
	OP_VEC(struct op_digest_function) functions;
	OP_VEC(struct op_digest_node) nodes; /* the root first, and depth-first, heaviest first */
	OP_VEC(struct op_digest_context) contexts;
	OP_VEC(struct op_digest_row) rows; /* in order of node */
	double *share_of_weight; /* for each context: what one unit is, of its event and side */
	uint32_t *function_of_symbol, *context_of; /* by the newer profile's numbers */
	double folded_below,
		folded; /* the last threshold, and what has been folded; as shares of one */
};

/* `older` may be NULL. Fails if an event is in only one of the two. */
struct op_error *op_digest_build(struct op_digest *digest, struct op_profile *newer,
				 struct op_profile *older);
/*
 * Replaces the frames that have less than this share by one called [folded]. A leaf stays below
 * that if its function has the share in all. Every remaining node keeps its total.
 */
void op_digest_fold(struct op_digest *digest, double least_share);
void op_digest_deinit(struct op_digest *digest);
