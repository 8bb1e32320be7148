/*
 * Gives a window's rows the label of their process. Who a process is, and whether it is pooled, is
 * known only from the window's sweep (libmetrics/common/sweep.h). So the tally keeps processes
 * apart by itself, and this replaces its contexts on the store's thread.
 */
#pragma once

#include "libdb/segment/writer.h"
#include "libmetrics/common/sweep.h"

/* The contexts of the open segment. A zeroed structure starts a segment. */
struct op_process_labels {
	OP_VEC(struct op_context) tallied, stored;
	struct op_index index; /* It finds the stored ones. */
};

/*
 * Replaces the commit's fresh contexts, and renumbers its groups. `sampled` has each group's
 * position among the sweep's sampled processes. Without a sweep, the rows get no process.
 */
void op_label_processes(struct op_process_labels *labels, struct op_commit *commit,
			const uint32_t *sampled, const struct op_sweep *sweep);
/* Leaves the structure zeroed. */
void op_process_labels_deinit(struct op_process_labels *labels);
