/*
 * A sweep is one reading of all the metrics, at the end of a window. The recorder asks for it, a
 * source fills it in on another thread, and the store writes it with the window. The store waits
 * only so long. If it gives up, the source keeps what it has counted for the next sweep.
 */
#pragma once

#include "libdb/format/metrics.h"
#include "libdb/format/process.h"
#include "libutil/text.h"

#include <semaphore.h>

/* A process that has samples in the window. */
struct op_sampled {
	/* The recorder's time for its fork or exec. With the PID, it is the key. */
	uint64_t born_ns;
	uint64_t pid;
	uint64_t time_ns; /* The time of its last sample. */
	uint32_t process; /* The source sets this to its entry's number plus one, or leaves it 0. */
};

struct op_sweep {
	/* The recorder sets these two. Entries are numbered from 0 again when `segment` changes. */
	uint64_t segment;
	OP_VEC(struct op_sampled) sampled;

	struct op_metrics metrics;
	OP_VEC(struct op_process_info) fresh; /* The entries that are new in the segment. */
	struct op_strings strings;	      /* It owns the strings of both. */

	int state; /* Atomic. */
	sem_t done;
};

struct op_sweep *op_sweep_new(uint64_t segment);
void op_sweep_free(struct op_sweep *sweep); /* Accepts NULL. */

/*
 * For the source. It calls the first when it is ready, and then fills the sweep in without waiting
 * for anything, and calls the second. If the first returns false, the store has given up and the
 * sweep has been freed.
 */
bool op_sweep_claim(struct op_sweep *sweep);
void op_sweep_finish(struct op_sweep *sweep);
/*
 * For the store. If it returns false at `until_ns`, the sweep belongs to the source from then on.
 */
bool op_sweep_await(struct op_sweep *sweep, uint64_t until_ns);

/* Adds a subject, with a copy of its name, which may be NULL; or finds the one that is there. */
struct op_subject *op_sweep_subject(struct op_sweep *sweep, enum op_subject_kind kind,
				    uint32_t number, const char *name);
/* Adds an entry to `fresh`, with copies of its strings. */
void op_sweep_add_process(struct op_sweep *sweep, const struct op_process_info *process);

/* What a recorder gets its metrics from: the monitor (libmetrics/monitor.h), or a replay. */
struct op_metric_source {
	/* These two start and stop measuring. The first returns once it has begun. */
	void (*start)(struct op_metric_source *source);
	void (*stop)(struct op_metric_source *source);
	/* Returns at once, and answers the sweep soon. While it is stopped, the answer is empty. */
	void (*sweep)(struct op_metric_source *source, struct op_sweep *sweep);
};
