/*
 * A tally opens the counters of a plan (libpmu/counting/plan.h) on each of a job's tasks or CPUs,
 * and sums their counts into the rows of the output. Each array of counts has one entry for each
 * event of the plan.
 */
#pragma once

#include "libutil/cpu_ticks.h"
#include "tools/ocount/ocount.h"

/* They are indexed by CPU number. The owner frees `at`. */
struct all_cpu_times {
	struct op_cpu_ticks *at;
	size_t len, cap;
};

void read_times(struct all_cpu_times *times);

/* One task or CPU, with its counters. */
struct unit {
	struct op_counters counters;
	int tid, cpu; /* One of the two is -1. */
	size_t row;   /* The index of the row to which this unit adds. */
	/* The totals at the last reading, and their growth since the reading before. */
	struct op_count *before, *since;
};

struct row {
	/* Names the CPU, core, socket or thread. It is empty if there is only one row. */
	char id[24];
	struct op_count *counts; /* The sum of the units' counts between the last two readings. */
	uint64_t busy_ns;	 /* For how long its CPUs were not idle between those. */
};

/* A zeroed tally is empty. */
struct tally {
	const struct op_plan *plan;
	/* What a row stands for, such as "cpu"; NULL if there is only one row. */
	const char *scope;
	OP_VEC(struct unit) units;
	OP_VEC(struct row) rows;
	struct all_cpu_times times; /* At the last reading, if the units are CPUs. */
};

/*
 * Opens the counters. `child` is the PID of the command, held before its exec, or 0. Counting
 * starts at that exec or at `tally_enable`. The tally borrows `plan`.
 */
struct op_error *tally_open(struct tally *tally, const struct op_plan *plan, const struct job *job,
			    enum rows rows, int child);
void tally_enable(const struct tally *tally, bool on);
/* Reads every counter, and updates each row with the counts since the last reading. */
void tally_read(struct tally *tally);
void tally_close(struct tally *tally);
/* Whether a task exists and is no zombie. */
bool is_alive(int tid);
/* Writes the name of a CPU's core, such as "S0-C3" for core 3 of socket 0. */
void name_core(char id[24], struct op_cpu_place place);
