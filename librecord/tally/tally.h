/*
 * Counts the samples of the open window, and numbers the images, contexts and callers of the open
 * segment. Zeroed is ready. A sample is only appended, and like ones are merged later, by sorting:
 * between two batches the workload empties the caches, so a hash table would miss them on every
 * sample.
 */
#pragma once

#include "librecord/capture/store.h"
#include "libutil/forks.h"

struct op_tally_group {
	uint32_t context;
	struct op_code_id code;
};

struct op_tally {
	struct op_window window;

	uint64_t segments; /* how many have ended */
	uint32_t image_count;
	OP_VEC(struct op_object *) fresh_objects;
	struct op_list texts;
	struct op_map text_numbers;
	OP_VEC(struct op_context) contexts;
	OP_VEC(struct op_node) nodes;
	size_t data_contexts; /* Those with a data address. Nearly every sample may need its own. */
	struct op_index context_index;
	struct op_forks node_forks;
	size_t stored_texts, stored_contexts, stored_nodes;

	OP_VEC(struct op_tally_group) groups;
	OP_VEC(struct op_row) rows, spare;
	struct op_index group_index;
	size_t merged_rows; /* how many there were after the last merge */
};

void op_tally_number_image(struct op_tally *tally, struct op_object *object);

/* All these numbers last until `op_tally_end_segment`. */
static inline uint32_t op_tally_image(struct op_tally *tally, struct op_object *object)
{
	if (object->numbered_in != tally->segments + 1)
		op_tally_number_image(tally, object);
	return object->number;
}

uint32_t op_tally_text(struct op_tally *tally, const char *text);
uint32_t op_tally_context(struct op_tally *tally, const struct op_context *context);
/* The node for a chain of callers, innermost first, under `parent`. */
uint32_t op_tally_callers(struct op_tally *tally, uint32_t parent, const struct op_frame *frames,
			  size_t count);

void op_tally_count(struct op_tally *tally, uint32_t context, struct op_code_id code,
		    uint64_t offset, uint32_t caller, uint64_t samples, uint64_t weight);

/* These bound the recorder's memory, by ending windows and segments early. */
static inline bool op_tally_is_window_full(const struct op_tally *tally)
{
	return tally->merged_rows >= 80000 || tally->nodes.len - tally->stored_nodes >= 250000;
}

static inline bool op_tally_is_segment_full(const struct op_tally *tally)
{
	return tally->nodes.len + 2 * tally->data_contexts >= 440000 ||
	       tally->contexts.len - tally->data_contexts + tally->image_count >= 40000;
}

/* Hands the window over, and starts an empty one. */
void op_tally_close_window(struct op_tally *tally, struct op_closed_window *closed);
void op_tally_end_segment(struct op_tally *tally); /* The window must be empty. */
void op_tally_deinit(struct op_tally *tally);
