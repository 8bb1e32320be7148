/*
 * The drain copies records from the kernel's rings into a bounded queue in memory. It does nothing
 * else, so it never waits, and the rings seldom overflow. One visit to all the rings is a "pass",
 * and what a pass found is a "batch".
 *
 * As the queue fills, the drain first shortens the copies of stacks, and then drops samples. Last
 * of all it drops the records of probes and of the side band (forks, execs and mappings). Not
 * thread-safe, except that runs (order.h) may be released on any thread.
 */
#pragma once

#include "libctl/notebook.h"
#include "libpmu/sampling/sampler.h"
#include "librecord/resource/feed.h"
#include "librecord/source/order.h"

/* A stretch of time in which records are missing. */
struct op_gap {
	uint64_t lost; /* How many are missing. It may be 0 if the kernel cannot tell. */
	uint64_t from_ns, until_ns; /* `until_ns` is 0 if there is no gap. */
	bool has_dropped; /* The drain dropped some of the records, and not only the kernel. */
};

struct op_batch {
	OP_VEC(struct op_run) runs;
	/*
	 * The time at which the pass began. The records up to this time can be delivered, because
	 * the kernel writes a mapping's record before any sample in that mapping.
	 */
	uint64_t horizon_ns;
	uint64_t lost[OP_MOST_EVENTS]; /* How many samples of each event were lost. */
	struct op_gap side_band_gap, probe_gap;
	bool has_side_band; /* The pass found at least one side-band record. */
};

struct op_drain;

/*
 * The sampler and the notebook are borrowed. The notebook may be NULL; otherwise its notes are
 * turned into records too. `queue_bytes` bounds the memory of the runs that are not yet released.
 */
struct op_drain *op_drain_new(struct op_sampler *sampler, struct op_notebook *notebook,
			      uint64_t queue_bytes);
/* Has every pass empty the feed too, which is borrowed and may be NULL. */
void op_drain_add_feed(struct op_drain *drain, struct op_resource_feed *feed);
/* Every run must have been released. Accepts NULL. */
void op_drain_free(struct op_drain *drain);
/* Empties the rings into `batch`. The caller releases each run, and frees `batch->runs.at`. */
void op_drain_pass(struct op_drain *drain, struct op_batch *batch);
/* From now on, keeps at most this many bytes of each stack copy. 0 lifts the limit. */
void op_drain_limit_stacks(struct op_drain *drain, size_t most_bytes);
/* Frees the part of the queue that is not in use. */
void op_drain_trim(struct op_drain *drain);
