/*
 * The counter turns each sample into a row of the tally. It finds the image and offset of the
 * sampled address, unwinds the stack, and works out the labels of the context. A new label gets its
 * value here. It belongs to the recorder's thread.
 */
#pragma once

#include "librecord/process/cgroups.h"
#include "librecord/tally/waits.h"

/* The parts of a recorder that turn addresses into frames and count them. All are borrowed. */
struct op_counting {
	const struct op_header *header;
	struct op_processes *processes;
	struct op_cgroups *cgroups;
	struct op_stacks *stacks; /* NULL for a flat profile. */
	struct op_tally *tally;
};

struct op_counter;

struct op_counter *op_counter_new(const struct op_counting *parts);
void op_counter_free(struct op_counter *counter);

void op_count_sample(struct op_counter *counter, const struct op_record *record);
/* Counts a piece of a wait toward the header's event of that kind. `counter` is untyped to suit
 * `op_waits_new`. */
void op_count_wait(void *counter, const struct op_wait_slice *waited);
/*
 * A sample between an exec and the new program's first mapping has no application yet, and is
 * deferred. This counts those whose application is known by now, or with `all` every one.
 */
void op_count_deferred(struct op_counter *counter, bool all);
