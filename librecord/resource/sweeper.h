/*
 * A sweep looks at every watched thread. It makes records (bpf/programs/resource_record.h) for the
 * waits that have not ended, and for the levels of memory that have changed. One thread sweeps, and
 * another may take the records.
 */
#pragma once

#include "bpf/watcher.h"

struct op_sweeper;

/* The first two arguments are borrowed. `rate` is the recording's frequency. */
struct op_sweeper *op_sweeper_new(struct op_watcher *watcher, struct op_unwinder *unwinder,
				  uint64_t rate);
/* Frees the sweeper and returns true, unless a reading of some process is stuck. */
bool op_sweeper_close(struct op_sweeper *sweeper);
/* It waits at most a second for a process's lock. While that is held, sweeps take no stacks. */
void op_sweeper_sweep(struct op_sweeper *sweeper);
/* Has the next sweep report every level of memory. */
void op_sweeper_forget(struct op_sweeper *sweeper);
/* Hands over the records that are ready, in order of time. */
void op_sweeper_drain(struct op_sweeper *sweeper, op_resource_visitor *visit, void *context);
