/* How one binary was used, by ELF address: what an optimiser is told. */
#pragma once

#include "libimage/binary.h"
#include "libpp/model/profile.h"

struct op_flow_count {
	uint64_t from, to; /* 0 is outside the binary */
	uint64_t count;
};

/* Each pair is in it once. Zeroed is empty. */
struct op_flows {
	struct op_flow_count *at;
	size_t len, cap;
	struct op_index index;
};

void op_flows_add(struct op_flows *flows, uint64_t from, uint64_t to, uint64_t count);
void op_flows_sort(struct op_flows *flows); /* Nothing is added after that. */

/* Zeroed is empty. */
struct op_usage {
	struct op_binary *binary; /* borrowed, with its routines */
	const char *event;
	struct op_flows samples; /* at `from` */
	struct op_flows calls;	 /* from stacks: between the starts of routines */
	struct op_flows edges; /* branches, and steps into a block from the instruction before it */
	struct op_flows runs;  /* how often the instruction at `from` ran, as far as edges tell */
};

/* The profile needs stacks, and `with_branches`. Fails unless it has samples of this very build. */
struct op_error *op_usage_from_profile(struct op_usage *usage, struct op_profile *profile);
void op_usage_deinit(struct op_usage *usage);
