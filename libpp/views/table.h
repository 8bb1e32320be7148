/*
 * Sums a profile's rows into lines with a cell for each column. Every report is one such table, or
 * several nested in each other. Only cells that hold samples are stored. Zeroed is empty.
 */
#pragma once

#include "libpp/views/columns.h"

enum op_by {
	OP_BY_CGROUP = 1,
	OP_BY_APPLICATION = 2,
	OP_BY_PROCESS = 4,
	OP_BY_THREAD = 8,
	OP_BY_IMAGE = 16,
	OP_BY_SYMBOL = 32,
	OP_BY_ADDRESS = 64,
	OP_BY_OTHER = 128,
};

/* What a table is not keyed by is zero. */
struct op_line_key {
	uint64_t address;
	const char *cgroup;
	uint32_t application, tgid, tid, image, symbol;
	uint32_t other; /* for the table's maker: a caller, say, or a line of source */
};

struct op_cell {
	uint32_t line, column;
	uint64_t samples, weight;
};

struct op_line {
	struct op_line_key key;
	uint64_t samples, weight; /* over the columns of the first event; what sorting goes by */
	uint64_t other_samples;	  /* of the other events, to break ties */
	uint32_t first_cell, cell_count;
	uint32_t parent, first_child, child_count; /* see `op_table_nest` */
	bool hidden;
};

struct op_table {
	struct op_profile *profile;
	const struct op_columns *columns;
	unsigned by;
	OP_VEC(struct op_line) lines;
	OP_VEC(struct op_cell) cells;
	struct op_index line_index, cell_index;
};

#define OP_AUTO_TABLE OP_AUTO(op_table_deinit)

void op_table_build(struct op_table *table, struct op_profile *profile,
		    const struct op_columns *columns, unsigned by);
void op_table_deinit(struct op_table *table);

/* The key with only the parts in `by`. */
struct op_line_key op_key_within(struct op_line_key key, unsigned by);
/* To make one by hand: set its first three members, add, and finish. */
struct op_line_key op_table_key(const struct op_table *table, const struct op_profile_row *row);
void op_table_add(struct op_table *table, const struct op_line_key *key, uint32_t column,
		  uint64_t samples, uint64_t weight);
void op_table_finish(struct op_table *table);

enum op_sort_key {
	OP_SORT_SAMPLE,
	OP_SORT_IMAGE,
	OP_SORT_APPLICATION,
	OP_SORT_SYMBOL,
	OP_SORT_DEBUG,
	OP_SORT_ADDRESS,
	OP_SORT_KEYS
};

/* Keys that are not listed break ties, in the order above. */
struct op_sort {
	size_t count;
	enum op_sort_key keys[OP_SORT_KEYS];
	bool reverse, whole_paths;
};

void op_table_sort(struct op_table *table, const struct op_sort *sort);
/*
 * Groups the lines of `inner` under those of `outer`, which has fewer keys and is sorted already.
 */
void op_table_nest(struct op_table *inner, struct op_table *outer);
/* Hides lines that are below this share of every column. */
void op_table_hide_below(struct op_table *table, double percent);

/* An error, which blames that threshold, if every line is hidden. */
struct op_error *op_table_require_shown(const struct op_table *table, double percent);

/* For each symbol, whether it reaches that share of some event. The caller frees the array. */
bool *op_symbols_reaching(struct op_profile *profile, double percent);
int op_compare_locations(struct op_location a, struct op_location b, bool whole_paths);

/* Zeros if the line has nothing in that column. */
struct op_cell op_table_cell(const struct op_table *table, const struct op_line *line,
			     uint32_t column);

#define OP_EACH_CELL(cell, table, line)                                                            \
	for (const struct op_cell *cell = (table)->cells.at + (line)->first_cell;                  \
	     cell < (table)->cells.at + (line)->first_cell + (line)->cell_count; cell++)
#define OP_EACH_CHILD(child, inner, line)                                                          \
	for (struct op_line *child = (inner)->lines.at + (line)->first_child;                      \
	     child < (inner)->lines.at + (line)->first_child + (line)->child_count; child++)
