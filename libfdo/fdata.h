/*
 * Reads and writes .fdata, the text profile of the BOLT binary optimiser. It gives a place in the
 * code as "IS-SYMBOL NAME HEX-OFFSET", and has two forms:
 *  - Branch counts come from branch records or instrumentation. Each line is
 *    "FROM TO MISPREDICTED COUNT", where FROM and TO are places: the two ends of a branch.
 *  - Samples follow a first line of "no_lbr EVENT:". Each line is a place and a count.
 *
 * BOLT skips a line that has no symbol, so opfdo uses such a line to identify the binary.
 */
#pragma once

#include "libfdo/usage.h"

#define OP_MOST_FDATA_BYTES OP_GIB

/* A place in the code. */
struct op_fdata_end {
	const char *name; /* BOLT's name for the function; NULL if the place is in no symbol. */
	uint64_t offset;  /* In bytes, from the function's start. */
};

/* A line of samples uses only `from` and `count`. */
struct op_fdata_line {
	struct op_fdata_end from, to;
	uint64_t mispredicted, count;
};

/* The sum of one or more files. A zeroed profile is empty. */
struct op_fdata {
	OP_VEC(struct op_fdata_line) lines; /* Parsing adds up lines that have the same ends. */
	struct op_index index;
	const char *event; /* The sampled event; NULL if the lines are branch counts. */
	/* The binary's path, and its identity in hex. Both are NULL if no line gave them. */
	const char *binary_path, *identity;
	struct op_strings strings; /* It owns all the strings above. */
};

/* Adds the lines of `text`, which it overwrites. It refuses to mix the two forms, or two builds. */
struct op_error *op_fdata_parse(struct op_fdata *fdata, char *text);
/* Adds the lines of a file, or of all the *.fdata files in a directory. */
struct op_error *op_fdata_read(struct op_fdata *fdata, const char *path);
/* Appends the profile to `out`, as the text of a file. */
void op_fdata_put(struct op_buffer *out, const struct op_fdata *fdata);
void op_fdata_deinit(struct op_fdata *fdata);

/* Adds the usage's edges or, if it has none, its samples. */
void op_fdata_from_usage(struct op_fdata *fdata, const struct op_usage *usage);
/* Records the binary's path and identity, so that a reader can refuse another build. */
void op_fdata_name_binary(struct op_fdata *fdata, const struct op_binary *binary);
/* Fills in the usage's samples or edges. It fails if the profile is of another build. */
struct op_error *op_fdata_to_usage(const struct op_fdata *fdata, struct op_usage *usage);
