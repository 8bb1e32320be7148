/* Internal to the counter (counter.h): its state, and the step from a placed sample to a row. */
#pragma once

#include "librecord/process/cgroups.h"
#include "librecord/process/data.h"
#include "librecord/runtime/scripts.h"
#include "librecord/tally/amount.h"
#include "librecord/tally/waits.h"

/* A sample whose addresses have become frames. */
struct op_placed {
	struct op_frame leaf; /* Its object is NULL for a wait that has no stack. */
	uint64_t time_ns, samples, weight, cgroup_id;
	uint64_t born_ns; /* See `struct op_sampled`. */
	uint32_t pid, tid, cpu, event;
	uint32_t caller;	    /* The tally's node for the leaf's caller, or 0. */
	struct op_node script_leaf; /* If its type is OP_FRAME_SCRIPT, it is stored as the leaf. */
	enum op_cut cut;
	struct op_amount amount; /* Its reason is set for every wait and every resource. */
	struct op_data data;	 /* Its object is NULL if the sample has no data address. */
};

/* A sample whose stack is unfinished. It owns its strings, and references to its objects. */
struct op_parked {
	struct op_placed sample;
	struct op_unfinished *stack;
	struct op_object *application;
	char *cgroup;
	uint64_t since_ns; /* When it was parked, which may be long after it was taken. */
};

struct op_counter {
	const struct op_header *header;
	struct op_processes *processes;
	struct op_files *files;
	struct op_cgroups *cgroups;
	struct op_stacks *stacks;
	struct op_tally *tally;
	bool keeps_processes;
	struct op_scripts *scripts;
	uint32_t wait_event;			/* The index of the off-CPU event in the header. */
	OP_VEC(struct op_placed) deferred;	/* Each sample holds references to its objects. */
	OP_VEC(struct op_parked) parked;	/* The oldest is first. */
	size_t parked_bytes, most_parked_bytes; /* The second is 0 if parking is not allowed. */
	op_saved_taker *save;
	void *save_context;
	struct op_detail detail;
	uint64_t thinned; /* How many samples have come under OP_ECONOMY_SOME_STACKS. */
};

/* Returns the path of the sample's cgroup, which is borrowed, or "". */
const char *op_cgroup_of_sample(struct op_counter *counter, struct op_process *process,
				const struct op_placed *sample);
/*
 * Adds a sample to the tally, unless the user's choice of images excludes it. A sample is selected
 * by its application or its leaf, and one with a reason by its application alone.
 */
void op_count_placed(struct op_counter *counter, struct op_process *process,
		     struct op_object *application, const struct op_placed *sample);
