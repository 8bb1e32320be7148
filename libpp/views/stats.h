/*
 * A table of a profile's metrics, with a row for each subject of one kind. If the profile has a
 * timeline, each interval has its own rows. Cells are worked out when they are asked for.
 */
#pragma once

#include "libpp/model/profile.h"
#include "libpp/views/stat_columns.h"

struct op_stat_cell {
	enum { OP_CELL_ABSENT, OP_CELL_NUMBER, OP_CELL_TEXT, OP_CELL_TIME } type;
	double number;
	const char *text; /* The profile owns it. */
	uint64_t wall_ns;
};

struct op_stat_row {
	const struct op_metrics *metrics;
	const struct op_subject *subject;
	uint32_t interval;
	struct op_stat_cell key; /* Its cell in the column that the table is sorted by. */
};

/* The caller sets the first three members, and zeroes the rest. */
struct op_stats {
	struct op_profile *profile; /* It is borrowed. */
	enum op_subject_kind kind;
	bool command_lines; /* Without this, a process's command is only its name. */

	OP_VEC(struct op_stat_column) columns;
	OP_VEC(struct op_stat_row) rows;
	size_t rows_left_out;
	const struct op_stat_column *order; /* What the rows are sorted by, or NULL. */
	struct op_strings names;	    /* It owns the names of the columns of peaks. */
};

/* Makes the columns. It needs only the query, so `profile` may be set afterwards. */
void op_stats_choose_columns(struct op_stats *stats, const struct op_query *query);
/* Finds a column by its name, its title or a short word such as "memory"; or returns NULL. */
const struct op_stat_column *op_stats_find_column(const struct op_stats *stats, const char *word);
/*
 * Makes the rows, and sorts those of each interval. `order` may be NULL for the usual one. Figures
 * fall, and names and IDs rise. Each interval keeps its first `top` rows, or all if that is 0.
 */
void op_stats_make_rows(struct op_stats *stats, const struct op_stat_column *order,
			bool is_reversed, size_t top);
struct op_stat_cell op_stats_cell(const struct op_stats *stats, const struct op_stat_row *row,
				  const struct op_stat_column *column);
/* Says what was not measured, and what pools are if there are any. */
void op_stats_explain(const struct op_stats *stats, const struct op_notes *notes);
void op_stats_deinit(struct op_stats *stats);
