/*
 * Empties the rings into a bounded queue, and does nothing else, so that it never waits. As the
 * queue fills it shortens copies of stacks, then drops samples, and last of all the side band.
 * Not thread-safe, except that runs may be released on any thread.
 */
#pragma once

#include "libctl/notebook.h"
#include "libpmu/sampling/sampler.h"
#include "librecord/source/order.h"

/* A time in which records are missing. */
struct op_gap {
	uint64_t lost, from_ns, until_ns; /* the last is 0 if there is none */
	bool has_dropped;		  /* the drain did, and not only the kernel */
};

/* What one pass over the rings found. */
struct op_batch {
	OP_VEC(struct op_run) runs;
	/*
	 * Every record up to this time has been seen. A mapping is written before its first sample.
	 */
	uint64_t horizon_ns;
	uint64_t lost[OP_MOST_EVENTS];
	struct op_gap side_band_gap, probe_gap;
	bool has_side_band;
};

struct op_drain;

/* It borrows both. The notebook may be NULL. Its notes become records too. */
struct op_drain *op_drain_new(struct op_sampler *sampler, struct op_notebook *notebook,
			      uint64_t queue_bytes);
void op_drain_free(struct op_drain *drain); /* After all runs are released. Accepts NULL. */
void op_drain_pass(struct op_drain *drain, struct op_batch *batch);
