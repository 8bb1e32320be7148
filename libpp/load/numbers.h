/*
 * Internal to libpp. Each segment numbers its own images and nodes. A numbering turns those local
 * numbers into the profile's, and adds to the profile what it lacks.
 */
#pragma once

#include "libpp/model/profile.h"

struct op_numbering;

struct op_numbering *op_numbering_new(struct op_profile *profile);
void op_numbering_free(struct op_numbering *numbering);
/* Says which segment the local numbers are of from now on. Both arguments are borrowed. */
void op_numbering_begin(struct op_numbering *numbering, struct op_source *source,
			const struct op_segment *segment);

/* Each of these returns the profile's number. */
uint32_t op_number_event(struct op_numbering *numbering, struct op_event_info event);
uint32_t op_number_info(struct op_numbering *numbering, const struct op_image_info *info);
/* The image for a code ID. A leaf of type OP_FRAME_NONE is shown as the marker of a wait. */
uint32_t op_number_code(struct op_numbering *numbering, struct op_code_id code);
/* The node for a local one, which may be 0. A cut stack gets the marker of a cut as its root. */
uint32_t op_number_node(struct op_numbering *numbering, uint32_t local, enum op_cut cut);
/* The node for one frame that was called from the profile's node `parent`. */
uint32_t op_number_frame(struct op_numbering *numbering, struct op_code_id code, uint64_t offset,
			 uint32_t parent);

/* If the query ignores places, moves a frame to the place where its symbol was first met. */
void op_settle_place(struct op_profile *profile, uint32_t *image, uint64_t *offset);
