/*
 * Connects the BPF programs to the probes of libpmu, which knows nothing of BPF. Each function
 * here adds probes with a hook that attaches a program, or that sends a program's output to a ring.
 */
#pragma once

#include "bpf/loader.h"
#include "libpmu/sampling/sampler.h"

/* What an off-CPU profile needs besides its event. */
struct op_wait_probes {
	struct op_probes probes; /* They time each thread's waits. */
	struct op_bpf bpf;	 /* It chooses the context switches at which a stack is copied. */
	/*
	 * Why the program is not loaded, so that every switch copies a stack; NULL if it is loaded.
	 */
	struct op_error *bpf_error;
};

/*
 * If `sampling` has an off-CPU event, this sets up the probes for it and points `sampling` at them.
 * Otherwise `*out` is NULL. The caller frees `*out` after it has closed the sampler.
 */
struct op_error *op_wait_probes_new(struct op_sampling *sampling, struct op_wait_probes **out);
void op_wait_probes_free(struct op_wait_probes *waits); /* Accepts NULL. */

/*
 * Adds the probe that carries the records of the program OP_BPF_CALLS, which `bpf` has loaded.
 * `bpf` must outlive the probes, here and below.
 */
struct op_error *op_probes_add_call_output(struct op_probes *probes, const struct op_bpf *bpf);
/*
 * Adds OP_PROBE_CALL_ENTRY or OP_PROBE_CALL_EXIT as a probe that runs that program, and writes no
 * records of its own.
 */
struct op_error *op_probes_add_call_program(struct op_probes *probes, enum op_probe_role role,
					    const struct op_bpf *bpf);
