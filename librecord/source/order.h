/*
 * Puts records in time order. They arrive in "runs". A run is a series of records that is already
 * in order, such as the contents of one ring or a stretch of a perf.data file. The runs are merged
 * with a heap, and their bytes are not copied. Not thread-safe.
 */
#pragma once

#include "libpmu/sampling/record.h"

struct op_run {
	struct op_cursor bytes; /* It holds only whole records. */
	/* It describes the layout of the records, and is borrowed until the run is released. */
	const struct op_stream *stream;
	/* It is called with `owner` when the bytes are no longer needed. It may be NULL. */
	void (*release)(void *owner);
	void *owner;
};

/* A zeroed order is empty. */
struct op_order {
	/* The unfinished runs, by the time of their next record. */
	OP_VEC(struct op_order_head *) heap;
	/*
	 * How many runs have been added. Of records with equal times, the earlier run's come first.
	 */
	uint64_t arrivals;
	uint64_t damaged; /* How many records were skipped because they could not be decoded. */
};

/* Takes over the run, and releases it after its last record. */
void op_order_add(struct op_order *order, const struct op_run *run);
/* Delivers every record up to and including `until_ns`. A record is borrowed for the call. */
void op_order_deliver(struct op_order *order, uint64_t until_ns,
		      void (*deliver)(void *context, const struct op_record *record),
		      void *context);
/* Releases the remaining runs without delivering their records. */
void op_order_deinit(struct op_order *order);
