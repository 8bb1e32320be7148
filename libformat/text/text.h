/* Internal to libformat: what the text layouts share. */
#pragma once

#include "libformat/report.h"

/* Seven characters, as OProfile prints a share. */
const char *op_percent_text(char text[16], double percent);
/* The terminal's code for a line with this share of the samples; NULL if it is not hot. */
const char *op_heat_color(double percent);
#define OP_PLAIN_COLOR "\033[0m"
/* Eight hex digits, or sixteen where that is too few. */
const char *op_address_text(char text[17], uint64_t address);
/* Makes the text printable, and frees it. */
void op_put_owned_line(FILE *out, const char *prefix, char *owned);
/* The machine, the events and the columns, each line starting with `prefix`. */
void op_put_header(FILE *out, const char *prefix, const struct op_profile *profile,
		   const struct op_columns *columns);

/* What the numbers of an event's column are. */
const char *op_samples_title(const struct op_profile *profile, uint32_t event);

/* A line of fields. Each is padded to its width, and one that overflows shifts the rest. */
struct op_text_line {
	struct op_buffer text;
	size_t padding; /* owed by the last field, and paid only if another follows */
};

void op_line_field(struct op_text_line *line, size_t width, const char *text);
void op_line_number(struct op_text_line *line, size_t width, uint64_t number);
void op_line_percent(struct op_text_line *line, size_t width, uint64_t part, uint64_t whole);
void op_line_end(struct op_text_line *line, FILE *out);

/*
 * The layout of a line that names a symbol: for --symbols, --details, --callgraph and comparisons.
 */
struct op_symbol_layout {
	const struct op_report *report;
	const struct op_columns *columns;
	bool shows_images, shows_applications;
	struct op_text_line line;
};

void op_symbol_layout_init(struct op_symbol_layout *layout, const struct op_report *report,
			   const struct op_table *table);
void op_symbol_layout_deinit(struct op_symbol_layout *layout);
void op_put_symbol_heading(struct op_symbol_layout *layout);
/* What comes before the numbers, and what comes after them; the second ends the line. */
void op_put_symbol_start(struct op_symbol_layout *layout, const char *indent, uint64_t address);
void op_put_location(struct op_symbol_layout *layout, struct op_location location);
void op_put_symbol_names(struct op_symbol_layout *layout, struct op_profile *profile,
			 const struct op_line_key *key, uint32_t symbol, const char *suffix);
