/* Views of a profile's stacks: who calls whom, and trees. The profile needs OP_DEPTH_STACKS. */
#pragma once

#include "libpp/views/table.h"

/*
 * A sample counts once for a pair of caller and callee, however often recursion repeats the pair.
 * `callers` and `callees` are keyed like `functions`, with the other symbol in `key.other`.
 */
struct op_call_graph {
	struct op_table functions; /* self samples, for every symbol on any stack */
	struct op_table callers, callees;
	/* `functions` lead to their callees. These copies of its lines lead to their callers. */
	struct op_line *caller_runs;
};

/* `by` must include OP_BY_IMAGE and OP_BY_SYMBOL. The tables come unsorted and not nested. */
void op_call_graph_build(struct op_call_graph *graph, struct op_profile *profile,
			 const struct op_columns *columns, unsigned by);
/*
 * Nests the three, callers rising and callees falling, and hides what the symbol filters refuse. It
 * fails if that leaves nothing. The functions must be in their final order.
 */
struct op_error *op_call_graph_arrange(struct op_call_graph *graph);
void op_call_graph_deinit(struct op_call_graph *graph);

enum op_tree_node_kind { OP_NODE_SYMBOL, OP_NODE_APPLICATION, OP_NODE_CGROUP };

struct op_tree_node {
	uint32_t parent, kind;
	uint64_t what; /* a symbol, an image or a context, by `kind` */
	struct op_sum {
		uint64_t samples, weight;
	} self, total;
	uint32_t first_child, next_sibling; /* heaviest first; 0 for none */
};

/* Node 0 is the whole profile. */
struct op_tree {
	struct op_tree_node *at;
	size_t len, cap;
};

struct op_tree_shape {
	uint32_t event;
	bool bottom_up; /* a node's children are then its callers */
	bool by_cgroup;
	bool by_name; /* symbols and applications with one name are one node */
};

void op_tree_build(struct op_tree *tree, struct op_profile *profile,
		   const struct op_tree_shape *shape);
/* Any bytes. */
const char *op_tree_node_name(struct op_profile *profile, const struct op_tree_node *node,
			      bool whole_path);
/* The node after `node` in depth-first order, or 0. Updates `*depth`; `enter` includes children. */
uint32_t op_tree_next(const struct op_tree *tree, uint32_t node, bool enter, size_t *depth);
