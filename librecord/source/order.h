/*
 * Puts records in time order. They arrive in runs, each already in order: what one ring held, or
 * a stretch of a perf.data file. The runs are merged where they lie. Not thread-safe.
 */
#pragma once

#include "libpmu/sampling/record.h"

struct op_run {
	struct op_cursor bytes;		/* whole records */
	const struct op_stream *stream; /* borrowed until the run is released */
	void (*release)(void *owner);	/* called when the bytes are used up; may be NULL */
	void *owner;
};

/* Zeroed is empty. */
struct op_order {
	OP_VEC(struct op_order_head *) heap;
	uint64_t arrivals; /* records with equal times keep the order in which they were added */
	uint64_t damaged;  /* records that could not be decoded */
};

void op_order_add(struct op_order *order, const struct op_run *run);
/* Delivers every record up to and including `until_ns`. */
void op_order_release(struct op_order *order, uint64_t until_ns,
		      void (*deliver)(void *context, const struct op_record *record),
		      void *context);
void op_order_deinit(struct op_order *order); /* Drops what is left. */
