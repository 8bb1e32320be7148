/*
 * A meter follows one subject, such as a disk, from sweep to sweep. It turns the kernel's counters,
 * which count from some start, into amounts. A counter has no amount in the sweep that first reads
 * it or that finds it reset, so a device that comes or is replaced gives no false spike.
 */
#pragma once

#include "libmetrics/common/sweep.h"

struct op_meter {
	enum op_subject_kind kind;
	uint32_t number;
	char *name;	/* It is NULL if the number is enough. */
	bool is_hidden; /* It is followed, but not stored. */
	unsigned marks; /* They are free for the use of whoever reads it. */

	bool is_seen; /* It was asked for since the last sweep. */
	/* A bit for each metric: it has a last reading; it has a value; its counter went back. */
	uint64_t has_reading, present, was_reset;
	uint64_t readings[OP_MOST_METRICS];
	uint64_t values[OP_MOST_METRICS]; /* Levels, and the amounts since the last sweep. */
};

/* A zeroed set is empty. */
struct op_meters {
	struct op_map by_key;
};

/* Returns the meter with this name, or if that is NULL this number. It makes one if need be. */
struct op_meter *op_meters_get(struct op_meters *meters, enum op_subject_kind kind, uint32_t number,
			       const char *name);
/* Stores the meters that were asked for since the last call, and removes the others. */
void op_meters_store(struct op_meters *meters, struct op_sweep *sweep);
void op_meters_deinit(struct op_meters *meters);

/* Takes a reading in the metric's stored unit, and returns by how much a counter has risen. */
uint64_t op_meter_read(struct op_meter *meter, unsigned metric, uint64_t reading);
/* The same for a counter that the kernel keeps in 32 bits. */
uint64_t op_meter_read_wrapping(struct op_meter *meter, unsigned metric, uint64_t reading);
/* Adds an amount to a counter that has no readings. */
void op_meter_add(struct op_meter *meter, unsigned metric, uint64_t amount);
/* Makes the metric absent, because it could not be read. */
void op_meter_lose(struct op_meter *meter, unsigned metric);
/* Adds the metrics that the sweep's subject does not have yet, and starts the counters anew. */
void op_meter_store(struct op_meter *meter, struct op_sweep *sweep);
