/*
 * BOLT's text profiles. With branch records or counters a line is "FROM TO MISPREDICTED COUNT",
 * where each end is "IS-SYMBOL NAME HEX-OFFSET". Otherwise "no_lbr EVENT:" opens it, and a line is
 * one such end and a count. BOLT skips a line with no symbol in it, so one of those can name the
 * binary.
 */
#pragma once

#include "libfdo/usage.h"

#define OP_MOST_FDATA_BYTES OP_GIB

struct op_fdata_end {
	const char *name; /* NULL unless it is a symbol */
	uint64_t offset;
};

struct op_fdata_line {
	struct op_fdata_end from, to;
	uint64_t mispredicted, count;
};

/* Zeroed is empty. */
struct op_fdata {
	OP_VEC(struct op_fdata_line) lines; /* each pair of ends once */
	struct op_index index;
	const char *event;		    /* NULL unless they are samples, at `from` */
	const char *binary_path, *identity; /* the second in hex; both NULL if no line names them */
	struct op_strings strings;
};

/* These add to it. The first changes the text. A directory stands for the *.fdata files in it. */
struct op_error *op_fdata_parse(struct op_fdata *fdata, char *text);
struct op_error *op_fdata_read(struct op_fdata *fdata, const char *path);
void op_fdata_deinit(struct op_fdata *fdata);

/* With edges if the usage has any, or else with samples. */
void op_fdata_from_usage(struct op_fdata *fdata, const struct op_usage *usage);
void op_fdata_name_binary(struct op_fdata *fdata, const struct op_binary *binary);
void op_fdata_put(struct op_buffer *out, const struct op_fdata *fdata);
/* Fills in the samples or the edges. Fails if it does not fit the usage's binary. */
struct op_error *op_fdata_to_usage(const struct op_fdata *fdata, struct op_usage *usage);
