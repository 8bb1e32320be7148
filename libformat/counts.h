/*
 * ocount's output is a stream of blocks. A block holds the counts of one interval or of the whole
 * run, or else a bookmark or the resources that the command used. Each number in it is a record.
 * A style, which the tool chooses, turns blocks into bytes; each subfolder's counts_*.h declares
 * its styles. Every style but HTML writes a block as soon as it receives it.
 */
#pragma once

#include "libpmu/counting/plan.h"

#include <stdio.h>

enum op_record_kind {
	OP_COUNTED_EVENT,
	OP_COUNTED_METRIC,	/* A formula over events, such as IPC. */
	OP_COUNTED_UTILIZATION, /* The percentage of the time that a core or CPU was busy. */
	OP_COUNTED_RESOURCE,	/* A resource that the command used, such as memory. */
	OP_COUNTED_MARK, /* A bookmark. Its text is the record's name, and it has no value. */
	OP_COUNTED_KINDS,
};

/* The name of each kind in CSV, JSON, XML and HTML. */
extern const char *const op_record_kinds[OP_COUNTED_KINDS];

/* One record. It borrows its strings. */
struct op_counted {
	enum op_record_kind kind;
	const char *scope; /* "cpu", "core", "socket" or "thread"; NULL for the whole target. */
	char id[24];	   /* Which CPU, core, socket or thread; empty for the whole target. */
	const char *name, *unit;
	uint64_t unit_mask;
	enum op_mode mode;  /* User mode, kernel mode or both; 0 where modes do not apply. */
	const char *source; /* What measured a utilization: "counters" or "scheduler". */
	bool is_flag;	    /* The value is 1 for yes or 0 for no. */
	struct op_value value;
};

struct op_count_block {
	uint64_t end_wall_ns;
	uint64_t counted_ns;		   /* How long the counters ran, without pauses. */
	bool is_interval;		   /* The block covers one interval, not the whole run. */
	OP_VEC(struct op_counted) records; /* There is at least one. */
};

/* The tool sets the first three members, and zeroes the rest. */
struct op_count_output {
	FILE *out;
	const struct op_count_style *style;
	const char *target; /* What is counted, in words, such as "the whole system". */

	size_t written; /* The style may count its records here. */
	void *state;	/* The style may set it in `begin`, and release it in `end`. */
};

struct op_count_style {
	bool is_structured; /* A program parses the output, so no message may be mixed into it. */
	void (*begin)(struct op_count_output *output); /* It may be NULL. */
	void (*put)(struct op_count_output *output, const struct op_count_block *block);
	void (*end)(struct op_count_output *output); /* It may be NULL. */
};

/* Writes what comes before the first block. */
void op_counts_begin(struct op_count_output *output);
/* Hands the block to the style, and flushes the stream. */
void op_counts_put(struct op_count_output *output, const struct op_count_block *block);
/* Completes the output, and releases the style's state. The stream stays open. */
void op_counts_end(struct op_count_output *output);

/* Returns whether the number is an integer that fits a uint64_t. */
static inline bool op_is_whole(long double number)
{
	return number >= 0 && number <= (long double)UINT64_MAX &&
	       number == (long double)(uint64_t)number;
}
