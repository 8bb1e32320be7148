/*
 * Measures for how long the sampled CPUs were busy while sampling was on. A CPU's clock rate
 * varies, so this is what turns a count of cycles into seconds.
 */
#pragma once

#include "libpmu/sampling/sampling.h"

#include <pthread.h>

/* A zeroed meter is off. Any thread may read it. */
struct op_busy_meter {
	pthread_mutex_t lock; /* It guards the rest. */
	bool is_on;
	uint64_t total_ns;
	uint64_t reading_ns, read_ns; /* The kernel's last figure, and when it was read. */
};

/* Returns the position of the first event that samples cycles, or the number of events. */
size_t op_first_cycles(const struct op_sampling *how);
void op_busy_meter_switch(struct op_busy_meter *meter, const struct op_sampling *how, bool on);
/* Returns the total so far, of the user code, the kernel code or both, as that event samples. */
uint64_t op_busy_meter_read(struct op_busy_meter *meter, const struct op_sampling *how);
