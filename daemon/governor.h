/*
 * The governor keeps the daemon to max-cpu and max-memory. It measures the cost (cost.h), asks the
 * policy (librecord/budget.h) how much detail that allows, and applies the answer to the recording.
 * Once it is in use, it belongs to the main thread.
 */
#pragma once

#include "libcli/setup.h"
#include "libmetrics/monitor.h"
#include "librecord/budget.h"

struct governor {
	struct op_live *live;
	struct op_monitor *monitor;
	const struct op_notes *notes;
	struct op_budget budget;
	struct op_detail detail;  /* What the recording takes now. */
	struct op_detail logged;  /* What the log last said that it takes. */
	uint64_t logged_until_ns; /* Each line of the log moves this on by a few minutes. */
	uint64_t measured_ns,
		cpu_ns;		/* When the cost was last measured, and the CPU time by then. */
	uint64_t deferrable_ns; /* The part of that CPU time that could be deferred. */
	uint64_t economy_ns;	/* For how long in all detail has been given up. */
	uint64_t cache_drops;
};

/* It borrows the recording, the monitor, which may be NULL, and the notes. */
void governor_init(struct governor *governor, const struct op_setup *setup, struct op_live *live,
		   struct op_monitor *monitor, const struct op_notes *notes);
/* Leaves what the daemon has cost so far out of this governor's account. */
void governor_forget_cost(struct governor *governor);
/* Updates the detail if that is due, and returns the time until the next update. */
uint64_t governor_tick(struct governor *governor);
/* Appends the line about the budget for --status, if there is a budget. */
void governor_describe(const struct governor *governor, struct op_buffer *text);
