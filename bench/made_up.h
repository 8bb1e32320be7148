/*
 * The metrics of a made-up server, for a replay. It has `workers` busy processes, whose PIDs count
 * from OP_MADE_UP_PID, and twice as many that sleep. In the window that starts at `spike_ns`, the
 * machine and its first worker hold OP_MADE_UP_SPIKE_KIB more, and write that much.
 */
#pragma once

#include "libmetrics/common/sweep.h"

#define OP_MADE_UP_PID 5000000 /* It is above any real one. */
#define OP_MADE_UP_SPIKE_KIB (4 * OP_MIB)

/* Set the members up to `spike_ns`, and call `made_up_init`. The rest are private. */
struct made_up {
	struct op_metric_source source;
	uint32_t cpus, workers;
	uint32_t programs; /* Worker number i runs program number i % programs. */
	uint64_t window_ns, start_wall_ns, spike_ns;

	uint64_t now_ns, random, segment;
};

void made_up_init(struct made_up *server);
