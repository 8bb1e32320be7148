/*
 * The tracker follows every process by its records (bpf/programs/task_record.h), which come from
 * BPF or from /proc (scan.h). It works out who each process is, and charges what it uses to an
 * account (accounts.h). It is not thread-safe.
 *
 * A "listing" is a record for each thread that exists. There is one before each sweep.
 */
#pragma once

#include "bpf/programs/task_record.h"
#include "libmetrics/machine/cgroup_tree.h"

struct op_tracker;

/* The arguments are borrowed. Without `keeps_command_lines`, arguments serve only to find names. */
struct op_tracker *op_tracker_new(struct op_host *host, struct op_cgroup_tree *cgroups,
				  bool keeps_command_lines);
void op_tracker_free(struct op_tracker *tracker); /* Accepts NULL. */

/*
 * Call these two around each batch of records. `is_listing` says that the batch had a whole
 * listing.
 */
void op_tracker_begin(struct op_tracker *tracker);
void op_tracker_end(struct op_tracker *tracker, bool is_listing);
/* Takes in a record. `tracker` is untyped so that this can be an `op_task_visitor`. */
void op_tracker_take(void *tracker, const struct op_task_record *record, struct op_cursor text);

/* Returns how many victims of the OOM killer it has named since the last call. */
uint64_t op_tracker_take_oom_kills(struct op_tracker *tracker);
/* Fills in the sweep's processes. It does not wait. */
void op_tracker_store(struct op_tracker *tracker, struct op_sweep *sweep);
