/*
 * A usage is the profile of one binary in the form that feedback-directed optimisation needs:
 * counts of samples, calls and branches by ELF virtual address. Address 0 stands for any code
 * outside the binary's functions.
 */
#pragma once

#include "libimage/binary.h"
#include "libpp/model/profile.h"

/* A count for a pair of addresses. A count for a single address has it in `from`. */
struct op_flow_count {
	uint64_t from, to;
	uint64_t count;
};

/* A set of counts, with one entry for each pair of addresses. A zeroed set is empty. */
struct op_flows {
	struct op_flow_count *at;
	size_t len, cap;
	struct op_index index;
};

/* Adds to the pair's count, which saturates at UINT64_MAX. */
void op_flows_add(struct op_flows *flows, uint64_t from, uint64_t to, uint64_t count);
/* Sorts by `from`, then by `to`. This invalidates the index, so nothing may be added afterwards. */
void op_flows_sort(struct op_flows *flows);

/* The caller sets `binary`, and zeroes the rest. */
struct op_usage {
	struct op_binary *binary; /* It is borrowed, and its routines must have been listed. */
	const char *event;	  /* The sampled event's name, borrowed from the profile; or "". */
	struct op_flows samples;  /* The samples at each address. */
	/* Calls seen in stacks or branch records, from the caller's start to the callee's start. */
	struct op_flows calls;
	/* The control-flow edges: taken branches, and fall-throughs into a basic block. */
	struct op_flows edges;
	struct op_flows runs; /* How often each instruction ran, as inferred from branches. */
};

/*
 * Fills in the counts. The profile must have been loaded with OP_DEPTH_STACKS and `with_branches`.
 * It is an error if the profile has no samples or branches in exactly this build of the binary.
 */
struct op_error *op_usage_from_profile(struct op_usage *usage, struct op_profile *profile);
void op_usage_deinit(struct op_usage *usage); /* The binary stays open. */
