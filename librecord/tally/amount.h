/* The part of the counter (counter.h) that is particular to the samples of resources. */
#pragma once

#include "librecord/process/processes.h"
#include "librecord/tally/saved.h"

struct op_counter;

/* What a sample of a resource stands for. The strings are borrowed, and may be NULL. */
struct op_amount {
	uint64_t samples; /* These are bytes or microseconds. */
	enum op_reason reason;
	bool is_parked; /* If the stack has script frames, they decide the reason. */
	bool is_given_back;
	const char *file, *waker;
	uint64_t ticket; /* Unless it is 0, the sample is saved, and not counted. */
};

/* Receives a sample that has a ticket, once its stack is known, and takes it over. */
typedef void op_saved_taker(void *context, uint64_t ticket, struct op_saved *saved);
void op_counter_save_with(struct op_counter *counter, op_saved_taker *take, void *context);
/* Returns a sample of OP_REASON_TOTAL for a process whose application is known. */
struct op_saved *op_counter_save_total(struct op_counter *counter, struct op_process *process,
				       uint32_t event, uint64_t cgroup_id, uint64_t time_ns);
/* Counts bytes of memory for a saved sample. */
void op_count_saved(struct op_counter *counter, const struct op_saved *saved, uint64_t bytes,
		    bool is_given_back, uint64_t time_ns);
