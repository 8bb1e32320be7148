/*
 * The counter turns each sample into a row of the tally (tally.h). It finds the image and offset of
 * the sampled address, unwinds the stack, and works out the labels of the context
 * (libdb/format/labels.h). A new label gets its value in placed.c. The counter belongs to the
 * recorder's thread.
 */
#pragma once

#include "librecord/process/cgroups.h"
#include "librecord/runtime/scripts.h"
#include "librecord/tally/amount.h"
#include "librecord/tally/waits.h"

/* The parts of a recorder that turn addresses into frames and count them. All are borrowed. */
struct op_counting {
	const struct op_header *header;
	struct op_processes *processes;
	struct op_cgroups *cgroups;
	struct op_stacks *stacks; /* It is NULL for a flat profile. */
	struct op_tally *tally;
	bool keeps_processes;	    /* The rows of different processes stay apart. */
	struct op_scripts *scripts; /* It is NULL unless script frames are wanted. */
};

struct op_counter;

struct op_counter *op_counter_new(const struct op_counting *parts);
void op_counter_free(struct op_counter *counter);
void op_counter_set_detail(struct op_counter *counter, struct op_detail detail);

/*
 * Counts a SAMPLE record in the open window, and its branch records too if it has any. `amount` is
 * NULL unless the event is a resource. A record with an amount and the address 0 has no stack.
 */
void op_count_sample(struct op_counter *counter, const struct op_record *record,
		     const struct op_amount *amount);

/*
 * Counts a slice of a wait toward the header's off-CPU event. `counter` is untyped so that this can
 * be the callback of `op_waits_new`.
 */
void op_count_wait(void *counter, const struct op_wait_slice *slice);
/*
 * A sample between an exec and the new program's first mapping has no application yet, so it is
 * deferred. This counts the deferred samples whose application is now known. With `all` it also
 * counts the rest, under an unknown application.
 */
void op_count_deferred(struct op_counter *counter, bool all);

/*
 * From now on a sample that needs a new unwind rule is "parked", and is counted in the window that
 * is open when its stack is finished. The parked samples take up at most `most_bytes`.
 * `op_stacks_begin` says what becomes of a stack that does not fit.
 */
void op_counter_allow_parking(struct op_counter *counter, size_t most_bytes);
/*
 * Exchanges questions and answers with the helper, and counts the parked samples that can be
 * finished. Those that were parked before `overdue_ns` are counted in any case, with cut stacks.
 * Returns when the oldest that is left was parked, or UINT64_MAX.
 */
uint64_t op_count_parked(struct op_counter *counter, uint64_t overdue_ns);
/* Returns how many samples are deferred or parked. */
uint64_t op_counter_uncounted(const struct op_counter *counter);
