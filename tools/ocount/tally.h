/* A plan's counters on each of a job's tasks or CPUs, summed into the rows that it asks for. */
#pragma once

#include "tools/ocount/ocount.h"

struct unit {
	struct op_counters counters;
	int tid, cpu;
	size_t row;
	struct op_count *before, *since; /* as of the last reading, and between the last two */
};

struct row {
	char id[24];
	struct op_count *counts; /* between the last two readings */
};

/* Zeroed is empty. */
struct tally {
	const struct op_plan *plan;
	const char *scope;
	OP_VEC(struct unit) units;
	OP_VEC(struct row) rows;
};

/* `child` is the waiting command, or 0. Nothing is counted before its exec, or `tally_enable`. */
struct op_error *tally_open(struct tally *tally, const struct op_plan *plan, const struct job *job,
			    enum rows rows, int child);
void tally_enable(const struct tally *tally, bool on);
void tally_read(struct tally *tally);
void tally_close(struct tally *tally);
bool is_alive(int tid);
void name_core(char id[24], struct op_cpu_place place);
