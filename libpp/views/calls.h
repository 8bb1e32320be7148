/*
 * Two views of a profile's stacks: the call graph, which sums each pair of caller and callee, and
 * the call tree, which keeps whole call paths apart. The profile needs OP_DEPTH_STACKS.
 */
#pragma once

#include "libpp/views/table.h"

/*
 * A call graph. A sample counts once for a pair of caller and callee, however often recursion
 * repeats the pair. `callers` and `callees` are keyed like `functions`, and have the function's
 * caller or callee in `key.other`.
 */
struct op_call_graph {
	struct op_table functions; /* The self samples of every symbol that is on any stack. */
	struct op_table callers, callees;
	/*
	 * A line has only one range of children, and those of `functions` are in `callees`. This
	 * array is a copy of the same lines, whose children are in `callers`.
	 */
	struct op_line *caller_runs;
};

/*
 * Builds the three tables, neither sorted nor nested. `by` must include OP_BY_IMAGE and
 * OP_BY_SYMBOL. The profile and the columns are borrowed.
 */
void op_call_graph_build(struct op_call_graph *graph, struct op_profile *profile,
			 const struct op_columns *columns, unsigned by);
/*
 * Nests the callers, lightest first, and the callees, heaviest first, under the functions, which
 * must be in their final order. It hides the functions that the symbol filters reject, and fails if
 * none is left.
 */
struct op_error *op_call_graph_arrange(struct op_call_graph *graph);
void op_call_graph_deinit(struct op_call_graph *graph);

enum op_tree_node_kind { OP_NODE_SYMBOL, OP_NODE_APPLICATION, OP_NODE_GROUP };

struct op_tree_node {
	/* `kind` is an enum op_tree_node_kind. */
	uint32_t parent, kind;
	/* By `kind`: a symbol, an image, or a context that is in the group. */
	uint64_t what;
	/*
	 * `self` counts the samples whose leaf frame is this node, and `total` all those whose path
	 * passes through it.
	 */
	struct op_sum {
		uint64_t samples, weight;
	} self, total;
	/* Children are linked heaviest first, and 0 ends the list. */
	uint32_t first_child, next_sibling;
};

/* A call tree, whose node 0 is the root and stands for the whole profile. The caller frees `at`. */
struct op_tree {
	struct op_tree_node *at;
	size_t len, cap;
};

struct op_tree_shape {
	/* The tree shows only this event. */
	uint32_t event;
	/* The tree starts from the leaves, and a node's children are its callers. */
	bool bottom_up;
	/* The top level is the groups that `op_profile_group` gives. */
	bool by_group;
	bool by_name; /* Symbols or applications that have the same name share a node. */
};

/* Fills in a zeroed tree. */
void op_tree_build(struct op_tree *tree, struct op_profile *profile,
		   const struct op_tree_shape *shape);
/* Returns a node's name, which the profile owns. It may hold any bytes, so escape it for output. */
const char *op_tree_node_name(struct op_profile *profile, const struct op_tree_node *node,
			      bool whole_path);
/*
 * Returns the node after `node` in depth-first order, or 0 at the end, and updates `*depth`. The
 * children of `node` are skipped unless `enter` is set.
 */
uint32_t op_tree_next(const struct op_tree *tree, uint32_t node, bool enter, size_t *depth);
