/*
 * Internal to librecord: recorder.c keeps the windows, and sample.c places and counts each sample.
 */
#pragma once

#include "librecord/process/cgroups.h"
#include "librecord/recorder.h"
#include "librecord/tally/waits.h"

/* A sample that has been placed. It waits here if it fell between an exec and the first mapping. */
struct op_placed {
	struct op_frame leaf;
	uint64_t time_ns, samples, weight, cgroup_id;
	uint32_t pid, tid, cpu, event, caller;
	bool truncated;
};

struct op_recorder {
	struct op_recording how;
	struct op_store *store;
	struct op_files files;
	struct op_kernel kernel;
	struct op_processes processes;
	struct op_cgroups cgroups;
	struct op_stacks *stacks; /* NULL for a flat profile */
	struct op_tally tally;
	struct op_waits *waits; /* these two may be NULL */
	struct op_tracer *tracer;
	uint32_t wait_event;
	OP_VEC(struct op_placed) waiting;

	bool is_open;
	uint64_t now_ns, window_end_ns, wall_offset_ns;
	uint64_t segment_start_ns, segment_rows, reaped_ns;
};

void op_take_sample(struct op_recorder *recorder, const struct op_record *record);
/* Counts the waiting samples whose application is known by now, or all of them. */
void op_count_waiting(struct op_recorder *recorder, bool all);
void op_count_wait(void *context,
		   const struct op_waited *waited); /* The context is the recorder. */
