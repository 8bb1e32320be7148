/* What a sampler (sampler.h) is asked to do. */
#pragma once

#include "libpmu/events/event.h"
#include "libpmu/sampling/probe.h"

/*
 * How a sample's user stack is found: not at all; by copying the stack, to be unwound with the
 * binaries' call frame information; or by the kernel, which follows frame pointers.
 */
enum op_unwind { OP_UNWIND_NONE, OP_UNWIND_CFI, OP_UNWIND_FRAME_POINTER };

/* A record's size has 16 bits, so the kernel trims a stack copy of this size a little. */
#define OP_MOST_STACK_SIZE (64 * OP_KIB)

/*
 * A higher layer may run a program at each sample, in place of the copying of its stack. What the
 * program writes is the sample's "attachment". It goes to the sample's ring just before the sample,
 * through an event of its own. Its first four bytes say how many of its bytes may not be cut off.
 */
struct op_attacher {
	/*
	 * Gets each descriptor of a sampled event, and with `is_output` the one for the attachments
	 * of that event and CPU. It returns false, with errno set, if it fails. It may be NULL.
	 */
	bool (*attach)(void *context, uint32_t event, uint32_t cpu, int fd, bool is_output);
	void *context;
};

/* A tracepoint runs programs of another kind, and waits and resources have programs already. */
static inline bool op_takes_attachments(const struct op_event *event)
{
	return event->attr.type != PERF_TYPE_TRACEPOINT && !op_counts_amounts(event->kind);
}

/* What to sample. The sampler borrows the events and the probes until it is closed. */
/* The owner frees `at`. */
struct op_pids {
	int *at;
	size_t len, cap;
};

struct op_sampling {
	const struct op_events *events;	  /* They have been prepared (prepare.h). */
	const struct op_probes *probes;	  /* It is NULL if there are none. */
	struct op_open_hook off_cpu_hook; /* It runs on each descriptor of an off-CPU event. */
	int pid;			  /* The process to sample, or -1 for the whole machine. */
	struct op_pids pids; /* With several running processes, all of them; `pid` is the first.
				Borrowed. */
	/*
	 * These CPUs take no samples, unless it is NULL. They keep their side band and their
	 * probes, which interrupt nothing, because a process that they ran may move to another CPU.
	 */
	const struct op_cpus *skipped_cpus;
	bool from_exec;	  /* `pid` has not yet called exec, and is sampled from when it does. */
	bool starts_held; /* That exec starts only the side band, and samples stay paused. */
	bool with_data;	  /* Samples carry data addresses, and data mappings are reported. */
	enum op_unwind unwind;
	struct op_attacher attacher;
	uint32_t stack_size;   /* How many bytes of the stack OP_UNWIND_CFI copies. */
	uint64_t ring_samples; /* How many samples a ring holds; 0 to size it from the rate. */
	/* The reader is woken when a ring has room for only this many samples; 0 chooses. */
	uint64_t watershed;
	uint64_t most_ring_bytes; /* All rings are halved until they fit in this; 0 for no limit. */
};

static inline bool op_skips_cpu(const struct op_sampling *how, uint32_t cpu)
{
	return how->skipped_cpus && op_cpus_have(how->skipped_cpus, cpu);
}
