/*
 * A pacer runs the drain's thread, and decides when it makes a pass over the rings.
 *
 * A side-band record, such as a new mapping, wakes the thread at once, but at most once in 10 ms.
 * The passes then slow down gradually to one a second. So a new process's first sample is seen
 * while its files can still be read, and an idle machine is seldom woken.
 */
#pragma once

#include "libpmu/sampling/sampler.h"

/*
 * The nice value of the drain's and the recorder's threads. With it, a machine with hundreds of
 * busy threads loses no samples.
 */
#define OP_RECORDING_PRIORITY (-10)

struct op_pacer;

/* What a pass over the rings found. */
struct op_pass {
	bool is_sampling, has_side_band;
	bool is_frugal; /* OP_ECONOMY_SLOW_POLLING is in force. */
};

struct op_pacing {
	const struct op_sampler *sampler; /* It is borrowed. */
	uint64_t window_ns;
	bool has_notebook; /* A notebook cannot wake the thread, so it is polled. */
	struct op_pass (*pass)(void *context); /* The pacer's thread calls it. */
	void *context;
};

/* Makes a pacer whose thread is idle until `op_pacer_start`. The caller frees it. */
struct op_pacer *op_pacer_new(struct op_pacing pacing);
void op_pacer_start(struct op_pacer *pacer);
/* Wakes the thread for a pass at once. Any thread may call this and `op_pacer_hurry`. */
void op_pacer_wake(struct op_pacer *pacer);
/* Shortens the wait between passes for the next second. */
void op_pacer_hurry(struct op_pacer *pacer);
/* Waits for the thread to end. Waking and hurrying then do nothing. */
void op_pacer_stop(struct op_pacer *pacer);
void op_pacer_free(struct op_pacer *pacer); /* It must have been stopped. */

/* Gives the calling thread OP_RECORDING_PRIORITY. The argument lets it be a worker's job. */
void op_raise_priority(void *unused);
