/*
 * Internal to a live recording (live.h): what it opens in the kernel, and how it shares its limit
 * on memory.
 */
#pragma once

#include "bpf/probes.h"
#include "bpf/unwinder.h"
#include "librecord/recorder.h"

/* A limit on memory is divided by these for the rings, the queue and the parked samples. */
enum { OP_RINGS_DIVISOR = 3, OP_QUEUE_DIVISOR = 5, OP_PARKED_DIVISOR = 8 };

struct op_equipment {
	struct op_sampler *sampler;
	struct op_wait_probes *waits;  /* It is NULL unless there is an off-CPU event. */
	struct op_unwinder *unwinder;  /* It is NULL unless stacks are unwound in the kernel. */
	struct op_resource_feed *feed; /* It is NULL unless resources are watched. */
	char *why_not_in_kernel;       /* It is NULL unless that was tried in vain. */
};

/* Fills in a zeroed structure, which the caller must close even after a failure. */
struct op_error *op_equipment_open(struct op_equipment *equipment,
				   const struct op_sampling *sampling,
				   const struct op_recording *recording);
void op_equipment_close(struct op_equipment *equipment);
/* Adds lines for --status: which unwinder is in use and why, and what cannot be watched. */
void op_equipment_describe(const struct op_equipment *equipment, struct op_list *lines);

/* What a recording costs in the kernel, which no process is charged with. */
struct op_kernel_cost {
	uint64_t ring_bytes, bpf_bytes, bpf_ns;
	/* Of all the CPU time, that which no economy lessens. See `struct op_spending`. */
	uint64_t deferrable_ns;
};

/* The sampler must not change meanwhile. */
struct op_kernel_cost op_equipment_cost(const struct op_equipment *equipment);
