/* Internal to libpp: adds the metrics of a segment's selected windows to the profile's history. */
#pragma once

#include "libpp/model/profile.h"

#define OP_UNSELECTED UINT32_MAX /* The interval of a window that is outside the period. */

/* Zero it, and set `profile`, which is borrowed. */
struct op_metric_sums {
	struct op_profile *profile;
	OP_VEC(struct op_process_info) identities; /* The keys of the history's processes. */
	struct op_index index;
	/* For each of the segment's processes, once it is known. */
	OP_VEC(struct op_subject_key) keys;
	struct op_metrics window;
};

/* `intervals` has the interval of each of the segment's windows. */
void op_sum_metrics(struct op_metric_sums *sums, const struct op_segment *segment,
		    const uint32_t *intervals);
/* Call it after the last segment. */
void op_metric_sums_finish(struct op_metric_sums *sums);
void op_metric_sums_deinit(struct op_metric_sums *sums);
