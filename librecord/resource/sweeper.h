/*
 * Shortly before each window ends, the sweeper's thread looks at every watched thread. It makes
 * records (bpf/programs/resource_record.h) for the waits that have not ended, and for the levels of
 * memory that have changed. So a long wait counts in each window that it spans.
 */
#pragma once

#include "bpf/watcher.h"

struct op_sweeper;

/* The first two arguments are borrowed. `rate` is the recording's frequency. */
struct op_sweeper *op_sweeper_start(struct op_watcher *watcher, struct op_unwinder *unwinder,
				    uint64_t window_ns, uint64_t rate);
/*
 * Ends the thread and frees the sweeper, which may be NULL. Returns false if a process holds the
 * thread up. Nothing that it borrows may then be freed.
 */
bool op_sweeper_finish(struct op_sweeper *sweeper);
/* Starts or stops the regular sweeps. They start with one that reports every level of memory. */
void op_sweeper_switch(struct op_sweeper *sweeper, bool on);
/* Sweeps now, and waits a short while for the result. */
void op_sweeper_sweep(struct op_sweeper *sweeper);
/* Hands over the records that are ready, in order of time. */
void op_sweeper_drain(struct op_sweeper *sweeper, op_resource_visitor *visit, void *context);
