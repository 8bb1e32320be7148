/*
 * Internal to libpp. Each segment numbers its own events, images, functions and nodes. A numbering
 * translates those local numbers into the profile's, and adds to the profile each entry that it
 * lacks, so that equal things in different segments add up.
 */
#pragma once

#include "libpp/model/profile.h"

struct op_numbering;

/* The caller frees the numbering. `profile` is borrowed. */
struct op_numbering *op_numbering_new(struct op_profile *profile);
void op_numbering_free(struct op_numbering *numbering);
/* Sets the segment that local numbers refer to from now on. Both arguments are borrowed. */
void op_numbering_begin(struct op_numbering *numbering, struct op_source *source,
			const struct op_segment *segment);

/*
 * These two return the profile's number for an event or an image. The profile borrows its strings.
 */
uint32_t op_number_event(struct op_numbering *numbering, struct op_event_info event);
uint32_t op_number_image(struct op_numbering *numbering, const struct op_image_info *info);
/*
 * Returns the profile's image for a local code ID. A leaf of type OP_FRAME_NONE gets the marker of
 * a wait, and code whose entry was lost gets the image [damaged].
 */
uint32_t op_number_code(struct op_numbering *numbering, struct op_code_id code);
/*
 * Returns the profile's node for the stack that ends in a local node, which is 0 for an empty
 * stack. A cut stack gets the marker of its cut as its root.
 */
uint32_t op_number_node(struct op_numbering *numbering, uint32_t local, enum op_cut cut);
/*
 * Numbers a stack as op_number_node does, where the stored leaf is a script frame that has called
 * the stack's innermost frames.
 */
uint32_t op_number_below(struct op_numbering *numbering, uint32_t local, struct op_node leaf,
			 enum op_cut cut);
/* Returns the profile's node for one frame that was called from the profile's node `parent`. */
uint32_t op_number_frame(struct op_numbering *numbering, struct op_code_id code, uint64_t offset,
			 uint32_t parent);
/* The image of the marker [folded], and the node for that marker under `parent`. */
uint32_t op_number_fold_marker(struct op_numbering *numbering);
uint32_t op_number_fold(struct op_numbering *numbering, uint32_t parent);

/*
 * If the query ignores places, replaces a place by the one at which its symbol was first met, so
 * that all the places in one function add up. Otherwise it does nothing.
 */
void op_canonicalize_place(struct op_profile *profile, uint32_t *image, uint64_t *offset);
