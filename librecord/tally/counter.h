/*
 * The counter turns each sample into a row of the tally (tally.h). It finds the image and offset of
 * the sampled address, unwinds the stack, and works out the labels of the context
 * (libdb/format/labels.h). A new label gets its value here. The counter belongs to the recorder's
 * thread.
 */
#pragma once

#include "librecord/process/cgroups.h"
#include "librecord/tally/waits.h"

/* The parts of a recorder that turn addresses into frames and count them. All are borrowed. */
struct op_counting {
	const struct op_header *header;
	struct op_processes *processes;
	struct op_cgroups *cgroups;
	struct op_stacks *stacks; /* It is NULL for a flat profile. */
	struct op_tally *tally;
};

struct op_counter;

struct op_counter *op_counter_new(const struct op_counting *parts);
void op_counter_free(struct op_counter *counter);

/* Counts a SAMPLE record in the open window, and its branch records too if it has any. */
void op_count_sample(struct op_counter *counter, const struct op_record *record);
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
