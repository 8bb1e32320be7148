/* The pieces that the text layouts share: percentages, headings and lines of padded fields. */
#pragma once

#include "libformat/report.h"
#include "libutil/terminal.h"

/* Returns a percentage in OProfile's seven characters. The result is `text` or a constant. */
const char *op_percent_text(char text[16], double percent);
/* Returns the escape sequence that colours a line with this share; NULL if the line is not hot. */
const char *op_heat_color(double percent);
#define OP_PLAIN_COLOR "\033[0m"

/* Writes a line of `prefix` and then `owned`, which it makes printable and frees. */
void op_put_owned_line(FILE *out, const char *prefix, char *owned);
/*
 * Writes the lines that describe the machine, the events, the time span and the columns, each after
 * `prefix`. `columns` may be NULL.
 */
void op_put_header(FILE *out, const char *prefix, const struct op_profile *profile,
		   const struct op_columns *columns);

/* Returns what `op_line_amount` shows, and the word for it. The first fills `text`. */
const char *op_amount_text(char text[32], const struct op_report *report, uint32_t event,
			   struct op_cell cell);
const char *op_amount_title(const struct op_report *report, uint32_t event);

/*
 * A line that is built field by field. Each field is padded to its width, and a field that is too
 * long shifts the rest. A zeroed line is empty, and its owner frees `text.at`.
 */
struct op_text_line {
	struct op_buffer text;
	size_t padding;	   /* The spaces after the last field, written only if a field follows. */
	size_t most_width; /* That of the terminal, SIZE_MAX if there is none, or 0 until the first
			      line ends. */
	bool cuts_fields;
};

/* Each of these appends a field. Text is made printable. */
void op_line_field(struct op_text_line *line, size_t width, const char *text);
/* On a terminal, this field is narrower and is cut, to leave room for the last. */
void op_line_name(struct op_text_line *line, size_t width, const struct op_report *report,
		  const char *text);
void op_line_number(struct op_text_line *line, size_t width, uint64_t number);
void op_line_decimal(struct op_text_line *line, size_t width, double number);
/* Appends the cell's samples, or in an absolute report its amount. */
void op_line_amount(struct op_text_line *line, size_t width, const struct op_report *report,
		    uint32_t event, struct op_cell cell);
void op_line_percent(struct op_text_line *line, size_t width, uint64_t part, uint64_t whole);
/* Writes the line with a newline, cut to fit any terminal, and empties it for reuse. */
void op_line_end(struct op_text_line *line, FILE *out);

/*
 * The layout of the lines that name a symbol, in --symbols, --details, --callgraph and comparisons.
 * A writer calls `op_put_symbol_start`, appends its numbers to `line`, and then calls
 * `op_put_symbol_names`.
 */
struct op_symbol_layout {
	const struct op_report *report;
	const struct op_columns *columns;
	bool shows_images, shows_applications; /* Whether the lines have these two fields. */
	struct op_text_line line;
};

/* Shows the image and the application only if they help to tell the table's lines apart. */
void op_symbol_layout_init(struct op_symbol_layout *layout, const struct op_report *report,
			   const struct op_table *table);
void op_symbol_layout_deinit(struct op_symbol_layout *layout);
/* Writes the header and the titles of the fields, unless the report has `no_header`. */
void op_put_symbol_heading(struct op_symbol_layout *layout);
/* Starts a line with `indent`, and with the address if the report shows addresses. */
void op_put_symbol_start(struct op_symbol_layout *layout, const char *indent, uint64_t address);
/* Appends a field of the form FILE:LINE. */
void op_put_location(struct op_symbol_layout *layout, struct op_location location);
/* Appends the fields that name the symbol and then `suffix`, and writes the line. */
void op_put_symbol_names(struct op_symbol_layout *layout, struct op_profile *profile,
			 const struct op_line_key *key, uint32_t symbol, const char *suffix);
