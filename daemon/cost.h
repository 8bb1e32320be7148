/* Measures what the daemon and all its child processes cost, by the kernel's account. */
#pragma once

#include "libmetrics/monitor.h"
#include "librecord/live.h"

/* A new kind of cost gets a part here and a name in cost.c. */
enum cost_part { COST_DAEMON, COST_HELPERS, COST_RINGS, COST_BPF, COST_PART_COUNT };

struct cost {
	uint64_t cpu_ns[COST_PART_COUNT]; /* Since the start. Helpers that have ended count too. */
	/* The memory in use now. Pages of files are left out, because the kernel can drop them. */
	uint64_t bytes[COST_PART_COUNT];
	uint64_t deferrable_ns; /* See `struct op_spending`. */
};

extern const char *const cost_part_names[COST_PART_COUNT];

/* `monitor` may be NULL. */
struct cost cost_measure(struct op_live *live, struct op_monitor *monitor);
uint64_t cost_sum(const uint64_t parts[COST_PART_COUNT]);
