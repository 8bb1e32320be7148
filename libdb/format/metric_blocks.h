/*
 * Encodes and decodes the blocks of metrics. A window's block holds only what differs from the
 * window before, so an idle process costs next to nothing. A "key block" stands alone, and one
 * comes often enough that a damaged block costs only a few minutes. doc/format.md gives the bytes.
 */
#pragma once

#include "libdb/format/block.h"
#include "libdb/format/metrics.h"

/* A zeroed encoder starts with a key block. */
struct op_metric_encoder {
	struct op_metrics last;	   /* What the previous block held. */
	struct op_strings strings; /* It owns the names in `last`. */
	unsigned step;		   /* How many blocks have been made since the last key block. */
};

/* Leaves the encoder zeroed. */
void op_metric_encoder_deinit(struct op_metric_encoder *encoder);
/*
 * Appends a block, unless nothing was measured. `window` is the window's first sequence number,
 * less the segment's.
 */
void op_put_metrics_block(struct op_metric_encoder *encoder, struct op_codec *codec,
			  struct op_buffer *out, uint32_t window, const struct op_metrics *metrics);

/* Zero a walk, and set the first three members, which are borrowed. */
struct op_metric_walk {
	const struct op_segment *segment;
	unsigned kinds;		    /* A bit for each enum op_subject_kind that is wanted. */
	struct op_strings *strings; /* It will own the subjects' names. */

	size_t window; /* The position of the present window among the segment's. */
	struct op_metrics metrics;
	bool has_unknown; /* A later release stored metrics that this one has skipped. */
	bool is_damaged;

	size_t next_block;
	uint64_t next_step;
	struct op_metrics last;
	struct op_codec codec;
};

/* Moves to the next window that has metrics, or returns false. */
bool op_metric_walk_next(struct op_metric_walk *walk);
void op_metric_walk_deinit(struct op_metric_walk *walk);
#define OP_AUTO_METRIC_WALK OP_AUTO(op_metric_walk_deinit)
