/*
 * The types of block, and the one table that says what becomes of each when a segment is read,
 * merged, archived or pushed. A new kind of data gets a type here and a row in block_types.c. Until
 * its row says that a use handles it, that use refuses the segment or warns that it left data out.
 */
#pragma once

#include "libdb/format/model.h"

/* The numbers are stored. */
enum op_block_type {
	OP_BLOCK_HEADER = 1,
	OP_BLOCK_TABLES,
	OP_BLOCK_NODES,
	OP_BLOCK_ROWS,
	OP_BLOCK_WINDOW,
	OP_BLOCK_FILES,
	OP_BLOCK_SPARE_TABLES,
	OP_BLOCK_OUTLINE,
	OP_BLOCK_KEPT,
	OP_BLOCK_JIT_PIECE,
	OP_BLOCK_TRACE,
	OP_BLOCK_FUNCTION_RANGES,
	OP_BLOCK_NAMES,
	OP_BLOCK_ELF_LAYOUT,
	OP_BLOCK_LEDGER,
	OP_BLOCK_PROCESSES,
	OP_BLOCK_METRICS,
	OP_BLOCK_TYPES,
};

/* How the blocks of one type become those of a merged segment. */
enum op_block_merging {
	OP_CANNOT_MERGE, /* A segment that has such a block is never downsampled. */
	OP_KEEP_FIRST,	 /* The segments agree on it, so the first one's is kept. */
	OP_RENUMBER,	 /* Equal entries become one, and what refers to them is renumbered. */
	OP_SUM,		 /* Its counts are added up over the windows that are merged. */
	OP_DERIVE,	 /* It only describes other blocks, so it is made anew from the result. */
};

/* What may be done with the blocks of one type. */
struct op_block_rules {
	const char *contents; /* Words for messages; NULL if this release does not know the type. */
	bool may_skip;	      /* A reader that does not know the type still gets true figures. */
	enum op_block_merging merging;
	bool is_archived, is_pushed; /* Whether oparchive and oppush carry what it holds. */
	/* The fleet has no use for it, so oppush leaves it out without a warning. */
	bool stays_on_host;
};

/* Returns the rules for any stored type number, even an unknown one. */
const struct op_block_rules *op_block_rules(unsigned type);

enum op_segment_use { OP_FOR_MERGING, OP_FOR_ARCHIVING, OP_FOR_PUSHING };

/* Describes what this use would drop from the segment, or returns NULL if it drops nothing. */
const char *op_segment_would_drop(const struct op_segment *segment, enum op_segment_use use);
