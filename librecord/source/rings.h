/*
 * The source for a live recording. One thread polls the kernel's rings, which only copies them into
 * a queue. Each poll makes one batch, and each read on the recorder's thread delivers one.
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
struct op_record_source *op_rings_source(struct op_rings *rings);

/*
 * Queues a batch, and returns whether it has any side-band record. With `is_last`, no record is
 * held back for a later batch. Only one thread may poll at a time.
 */
bool op_rings_poll(struct op_rings *rings, bool is_last);
