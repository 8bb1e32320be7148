/*
 * ocount's output. It is a stream of blocks, one for each interval or for the whole run, and each
 * block is a list of records of one shape. Every format but HTML writes a block as soon as it has
 * it.
 */
#pragma once

#include "libpmu/counting/plan.h"

#include <stdio.h>

enum op_record_kind {
	OP_COUNTED_EVENT,
	OP_COUNTED_METRIC,
	OP_COUNTED_UTILIZATION,
	OP_COUNTED_RESOURCE,
	OP_COUNTED_MARK,
	OP_COUNTED_KINDS,
};

struct op_counted {
	enum op_record_kind kind;
	const char *scope; /* "cpu", "core", "socket" or "thread"; NULL for the whole */
	char id[24];
	const char *name, *unit;
	uint64_t unit_mask;
	enum op_mode mode;  /* 0 where it does not apply */
	const char *source; /* of a utilisation: "counters" or "scheduler" */
	bool is_flag;	    /* the number is 1 or 0, for yes or no */
	struct op_value value;
};

struct op_count_block {
	uint64_t end_wall_ns, counted_ns;
	bool is_interval;
	OP_VEC(struct op_counted) records;
};

enum op_count_format {
	OP_COUNTS_TEXT,
	OP_COUNTS_CSV,
	OP_COUNTS_JSON,
	OP_COUNTS_XML,
	OP_COUNTS_HTML,
	OP_COUNTS_BRIEF
};

struct op_count_output {
	FILE *out;
	enum op_count_format format;
	const char *target; /* in words: "the whole system" */
	/* The writer's own. */
	size_t written;
	void *xml, *page;
};

void op_counts_begin(struct op_count_output *output);
void op_counts_put(struct op_count_output *output, const struct op_count_block *block);
void op_counts_end(struct op_count_output *output);

/* Internal, in counts_text.c. */
void op_counts_put_text(const struct op_count_output *output, const struct op_count_block *block);
void op_counts_put_brief(const struct op_count_output *output, const struct op_count_block *block);

/* Internal, in counts_html.c. */
void op_counts_begin_page(struct op_count_output *output);
void op_counts_put_page(struct op_count_output *output, const struct op_count_block *block);
void op_counts_end_page(struct op_count_output *output);
extern const char *const op_record_kinds[OP_COUNTED_KINDS];

static inline bool op_is_whole(long double number)
{
	return number >= 0 && number <= (long double)UINT64_MAX &&
	       number == (long double)(uint64_t)number;
}
