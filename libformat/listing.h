/* Internal to libformat: what a style of annotation is told, in order. */
#pragma once

#include "libformat/annotate.h"
#include "libimage/disassemble.h"

struct op_listing {
	const struct op_annotate *request;
	struct op_columns columns;
	struct op_annotation annotation;
	const struct op_listing_style *style;
	FILE *out;
	void *state; /* the style's own */
};

struct op_source_row {
	uint32_t file, number;
	struct op_cursor text;
	const struct op_cell *cells; /* one for each column; NULL among instructions */
	const struct op_function_mark *marks;
	size_t mark_count;
};

struct op_listing_style {
	void (*begin)(struct op_listing *listing);
	void (*begin_file)(struct op_listing *listing, const struct op_line *total);
	void (*begin_function)(struct op_listing *listing, const struct op_line *function,
			       const struct op_code *code);
	void (*source_line)(struct op_listing *listing, const struct op_source_row *row);
	void (*instruction)(struct op_listing *listing, const struct op_instruction *instruction,
			    const struct op_cell *cells, struct op_location location);
	void (*gap)(struct op_listing *listing);      /* --context left something out here */
	void (*end_part)(struct op_listing *listing); /* of a file or a function */
	void (*end)(struct op_listing *listing);
};

extern const struct op_listing_style op_text_listing, op_xml_listing;
