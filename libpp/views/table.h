/*
 * A table sums a profile's rows into lines, with a cell for each column (columns.h). Rows share a
 * line if they agree in the parts of the key that the table is keyed by. A tabular report is one
 * such table, or several that are nested in each other, such as symbols within images.
 *
 * Only cells that were added to are stored. A zeroed table is empty.
 */
#pragma once

#include "libpp/views/columns.h"

/* The parts of `op_line_key` that a table can be keyed by, as bits. */
enum op_by {
	OP_BY_GROUP = 1,
	OP_BY_APPLICATION = 2,
	OP_BY_PROCESS = 4,
	OP_BY_THREAD = 8,
	OP_BY_IMAGE = 16,
	OP_BY_SYMBOL = 32,
	OP_BY_ADDRESS = 64,
	OP_BY_OTHER = 128,
};

/*
 * What identifies a line. The parts that the table is not keyed by are zero. It is hashed as bytes,
 * so it must have no padding.
 */
struct op_line_key {
	/* An instruction's address, as `op_image_address` gives it. */
	uint64_t address;
	const char *group; /* As `op_profile_group` gives it. */
	uint32_t application, tgid, tid, image, symbol;
	/* The table's maker gives it a meaning, such as a caller or a source file. */
	uint32_t other;
};

struct op_cell {
	/* `line` is the position that the line had before the table was sorted or nested. */
	uint32_t line, column;
	uint64_t samples, weight;
};

struct op_line {
	struct op_line_key key;
	/*
	 * Totals over the columns of the first event that has samples. Lines are sorted by this
	 * weight.
	 */
	uint64_t samples, weight;
	uint64_t other_samples; /* The total of the other events, which breaks ties. */
	/* The line's range of the table's cells, in order of column. */
	uint32_t first_cell, cell_count;
	/*
	 * `op_table_nest` sets these: the line's position in the outer table, and its range of
	 * lines in the inner table.
	 */
	uint32_t parent, first_child, child_count;
	/* A threshold or a filter keeps the line out of the report. */
	bool hidden;
};

struct op_table {
	/* The profile and the columns are borrowed. */
	struct op_profile *profile;
	const struct op_columns *columns;
	/* The set of enum op_by that the table is keyed by. */
	unsigned by;
	OP_VEC(struct op_line) lines;
	OP_VEC(struct op_cell) cells;
	/* These exist only until the table is finished. */
	struct op_index line_index, cell_index;
};

#define OP_AUTO_TABLE OP_AUTO(op_table_deinit)

/* Sums all the profile's rows into a finished, unsorted table that is keyed by `by`. */
void op_table_build(struct op_table *table, struct op_profile *profile,
		    const struct op_columns *columns, unsigned by);
void op_table_deinit(struct op_table *table);

/* Returns the key with only the parts in `by`. */
struct op_line_key op_key_within(struct op_line_key key, unsigned by);
/*
 * These three build a table step by step. Set its first three members, call `op_table_add` for each
 * amount, and call `op_table_finish` once before reading it. `op_table_key` returns the key that a
 * profile's row has in the table.
 */
struct op_line_key op_table_key(const struct op_table *table, const struct op_profile_row *row);
void op_table_add(struct op_table *table, const struct op_line_key *key, uint32_t column,
		  uint64_t samples, uint64_t weight);
void op_table_finish(struct op_table *table);

/*
 * What lines can be sorted by. OP_SORT_SAMPLE puts the heaviest first, and the others ascend.
 * OP_SORT_DEBUG goes by the source file and line of the symbol.
 */
enum op_sort_key {
	OP_SORT_SAMPLE,
	OP_SORT_IMAGE,
	OP_SORT_APPLICATION,
	OP_SORT_SYMBOL,
	OP_SORT_DEBUG,
	OP_SORT_ADDRESS,
	OP_SORT_KEYS
};

/*
 * An order of lines. The keys that are not listed break ties, in the order of the enum but without
 * OP_SORT_DEBUG. A zeroed one therefore puts the heaviest line first.
 */
struct op_sort {
	size_t count;
	enum op_sort_key keys[OP_SORT_KEYS];
	/* With `whole_paths`, files are compared by path and not by base name. */
	bool reverse, whole_paths;
};

void op_table_sort(struct op_table *table, const struct op_sort *sort);
/*
 * Groups the lines of `inner` under those of `outer`, and keeps their order within each group.
 * `outer` must be keyed by fewer parts, be in its final order, and have a line for every group.
 */
void op_table_nest(struct op_table *inner, struct op_table *outer);
/* Hides each line whose weight is below this percentage of its column in every column. */
void op_table_hide_below(struct op_table *table, double percent);

/* Returns an error that blames the threshold `percent` if every line is hidden. */
struct op_error *op_table_require_shown(const struct op_table *table, double percent);

/*
 * Returns, for each symbol, whether it has at least this percentage of some event's weight. The
 * caller frees the array.
 */
bool *op_symbols_reaching(struct op_profile *profile, double percent);
/* Orders source locations by file and then by line. An unknown location comes last. */
int op_compare_locations(struct op_location a, struct op_location b, bool whole_paths);

/* Returns the line's cell in a column. Its amounts are 0 if the line has nothing there. */
struct op_cell op_table_cell(const struct op_table *table, const struct op_line *line,
			     uint32_t column);

/* These loop over a line's stored cells, and over its children in the table `inner`. */
#define OP_EACH_CELL(cell, table, line)                                                            \
	for (const struct op_cell *cell = (table)->cells.at + (line)->first_cell;                  \
	     cell < (table)->cells.at + (line)->first_cell + (line)->cell_count; cell++)
#define OP_EACH_CHILD(child, inner, line)                                                          \
	for (struct op_line *child = (inner)->lines.at + (line)->first_child;                      \
	     child < (inner)->lines.at + (line)->first_child + (line)->child_count; child++)
