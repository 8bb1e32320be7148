/*
 * The source (source.h) for a live recording. One thread polls the kernel's rings, and only copies
 * their records into a queue. Each poll queues one batch (drain.h), and each read on the recorder's
 * thread delivers one batch in time order.
 */
#pragma once

#include "libctl/notebook.h"
#include "libpmu/sampling/sampler.h"
#include "librecord/source/source.h"

struct op_rings;

/* The sampler and the notebook, which may be NULL, are borrowed. `queue_bytes` bounds the queue. */
struct op_rings *op_rings_new(struct op_sampler *sampler, struct op_notebook *notebook,
			      uint64_t queue_bytes);
void op_rings_free(struct op_rings *rings); /* Every batch must have been read. */
/* Returns the source to give to `op_recorder_read`. It lasts as long as `rings`. */
struct op_record_source *op_rings_source(struct op_rings *rings);

/*
 * Queues a batch, and returns whether it has any side-band record. Records that were written during
 * the poll normally wait for the next batch; with `is_last` they are delivered with this one. Only
 * one thread may poll at a time.
 */
bool op_rings_poll(struct op_rings *rings, bool is_last);
/* Returns the drain (drain.h), which is borrowed. Only the thread that may poll may use it. */
struct op_drain *op_rings_drain(struct op_rings *rings);
