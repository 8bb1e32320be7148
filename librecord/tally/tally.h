/*
 * The tally counts the samples of the open window, and numbers the images, texts, contexts and
 * nodes in the tables of the open segment. libdb/format/model.h defines those terms. A zeroed tally
 * is ready to use. Not thread-safe.
 *
 * Each sample is appended as a row of its own, and equal rows are merged later by sorting. A hash
 * table would be slower: the workload empties the CPU's caches between two batches of samples, so
 * nearly every look-up would miss them.
 */
#pragma once

#include "librecord/capture/store.h"
#include "librecord/runtime/weave.h"
#include "libutil/trie_index.h"

/* A group is the rows that share a context, a process and the code of their leaf frame. */
struct op_tally_group {
	uint32_t context;
	struct op_code_id code;
	/* The position of its process in `sampled`, or 0 if those are not kept apart. */
	uint64_t sampled;
};

struct op_tally {
	struct op_window window; /* The open window. Callers set its times and its counts. */

	/* These fields hold the tables of the open segment. */
	uint64_t segments; /* How many segments have ended. */
	/* The objects by number. One is valid only while something else holds a reference to it. */
	OP_VEC(struct op_object *) objects;
	/* References to the objects that were numbered in the open window. */
	OP_VEC(struct op_object *) fresh_objects;
	struct op_list texts;
	struct op_map text_numbers; /* Maps the hash of a text to its index in `texts`. */
	OP_VEC(struct op_context) contexts;
	OP_VEC(struct op_function_info) functions; /* Their strings are in `function_texts`. */
	struct op_strings function_texts;
	struct op_index function_index;
	OP_VEC(struct op_node) nodes; /* The node with number N is at index N - 1. */
	/* How many contexts have a data address. Nearly every such sample needs a new context. */
	size_t data_contexts;
	struct op_index context_index;
	struct op_trie_index node_index;
	/* How many entries of each table earlier windows have handed to the store. */
	size_t stored_texts, stored_contexts, stored_functions, stored_nodes;

	/* These fields hold the samples of the open window. */
	OP_VEC(struct op_tally_group) groups;
	/* A row's `group` indexes `groups`. `spare` is for sorting. */
	OP_VEC(struct op_row) rows, spare;
	struct op_index group_index;
	OP_VEC(struct op_sampled) sampled;
	struct op_index sampled_index;
	size_t merged_rows; /* How many rows were left after the last merge. */
};

/* The slow path of `op_tally_image`, for an object that is new in the segment. */
void op_tally_number_image(struct op_tally *tally, struct op_object *object);

/*
 * This function and the next three return the number of an entry in the segment's tables, and add
 * the entry if it is new. The numbers are valid until `op_tally_end_segment`.
 */
static inline uint32_t op_tally_image(struct op_tally *tally, struct op_object *object)
{
	if (object->numbered_in != tally->segments + 1)
		op_tally_number_image(tally, object);
	return object->number;
}

uint32_t op_tally_text(struct op_tally *tally, const char *text);
uint32_t op_tally_context(struct op_tally *tally, const struct op_context *context);
/*
 * Returns the node of `frames[0]`, the innermost of a chain of callers. `parent` is the node that
 * calls the outermost frame, or 0. An empty chain gives `parent`.
 */
uint32_t op_tally_callers(struct op_tally *tally, uint32_t parent, const struct op_frame *frames,
			  size_t count);
/* Numbers the frames of a stack that has script frames, and returns its leaf as a node. */
struct op_node op_tally_woven(struct op_tally *tally, const struct op_woven *stack);

/* Notes a sample of a process, and returns the process's position in `sampled`. */
uint32_t op_tally_sampled(struct op_tally *tally, struct op_sampled sampled);
/* Adds a row to the window. `offset` is that of its leaf frame, and `caller` is a node or 0. */
void op_tally_count(struct op_tally *tally, struct op_tally_group group, uint64_t offset,
		    uint32_t caller, uint64_t samples, uint64_t weight);

/* The recorder ends a window or a segment early when it is full, which bounds its memory. */
static inline bool op_tally_is_window_full(const struct op_tally *tally)
{
	return tally->merged_rows >= 80000 || tally->nodes.len - tally->stored_nodes >= 250000 ||
	       tally->functions.len - tally->stored_functions >= 10000;
}

static inline bool op_tally_is_segment_full(const struct op_tally *tally)
{
	return tally->nodes.len + 2 * tally->data_contexts >= 440000 ||
	       tally->contexts.len - tally->data_contexts + tally->objects.len +
			       tally->functions.len >=
		       40000;
}

/*
 * Moves the window, its rows and the new table entries to `closed`, and starts an empty window.
 * Give `closed` to `op_store_window`, which frees what it holds. `sweep` may be NULL, and otherwise
 * gets the sampled processes.
 */
void op_tally_close_window(struct op_tally *tally, struct op_sweep *sweep,
			   struct op_closed_window *closed);
/* Empties the tables for a new segment. The open window must have no rows. */
void op_tally_end_segment(struct op_tally *tally);
void op_tally_deinit(struct op_tally *tally);
