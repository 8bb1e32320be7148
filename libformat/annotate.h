/*
 * A listing is source code or assembly, annotated with the samples of each line. annotate.c walks
 * the profile and decides what is listed. A style, which the tool chooses, turns each step of that
 * walk into bytes. text/writers.h and export/writers.h declare the styles.
 */
#pragma once

#include "libimage/disassemble.h"
#include "libpp/annotate/annotation.h"

#include <stdio.h>

#define OP_ALL_LINES UINT32_MAX

/* The request for a listing. The writer borrows everything in it. */
struct op_annotate {
	struct op_profile *profile;
	struct op_annotation_options options;
	FILE *out;
	const char *command_line; /* The listing's heading quotes it. */
	const struct op_listing_style *style;
	bool source, assembly; /* With both, source lines are interleaved with the instructions. */
	bool color;
	uint32_t context; /* How many lines to show around each sampled line, or OP_ALL_LINES. */
	const char *disassembler_options; /* As for objdump -M, or NULL. */
	/*
	 * Unless it is NULL, each source file's listing goes to a file under this folder instead of
	 * to `out`. The style must then have a signature.
	 */
	const char *output_dir;
	const char *pipeline_cpu; /* The CPU that llvm-mca models; NULL picks a default. */
};

/* Writes the listing. The caller checks `request->out` for write errors. */
struct op_error *op_write_annotation(const struct op_annotate *request);

/* A listing that is being written. Each function of a style receives it. */
struct op_listing {
	const struct op_annotate *request;
	struct op_columns columns;
	struct op_annotation annotation;
	const struct op_listing_style *style;
	FILE *out;   /* The request's stream, or the current file under `output_dir`. */
	void *state; /* The style may set it in `begin`, and release it in `end`. */
};

/* One line of a source file. */
struct op_source_row {
	uint32_t file;	       /* An index into `annotation.files`. */
	uint32_t number;       /* Lines count from 1. */
	struct op_cursor text; /* It has no newline, but may end in a carriage return. */
	/* The line's samples in each column. NULL for a line that is shown among instructions. */
	const struct op_cell *cells;
	const struct op_function_mark *marks; /* The sampled functions that begin on this line. */
	size_t mark_count;
};

/*
 * The walk calls `begin`, then lists each part, and then calls `end`. A part is a source file or a
 * function's assembly. It opens with `begin_file` or `begin_function`, and closes with `end_part`.
 */
struct op_listing_style {
	/* The first bytes of every listing, by which an earlier one is recognised; or NULL. */
	const char *signature;
	void (*begin)(struct op_listing *listing);
	/* `total` is the file's line in `annotation.file_totals`. */
	void (*begin_file)(struct op_listing *listing, const struct op_line *total);
	/* `function` is a line of `annotation.functions`. */
	void (*begin_function)(struct op_listing *listing, const struct op_line *function,
			       const struct op_code *code);
	void (*source_line)(struct op_listing *listing, const struct op_source_row *row);
	/* `location.file` is NULL unless source was requested and the instruction has a line. */
	void (*instruction)(struct op_listing *listing, const struct op_instruction *instruction,
			    const struct op_cell *cells, struct op_location location);
	void (*gap)(struct op_listing *listing); /* Marks where --context left lines out. */
	void (*end_part)(struct op_listing *listing);
	void (*end)(struct op_listing *listing);
};
