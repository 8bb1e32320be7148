/* Internal to libdb: encodes and decodes the payloads of the blocks that make up a segment. */
#pragma once

#include "libdb/format/block.h"
#include "libdb/format/model.h"
#include "libutil/intern.h"

/* Appends each number as a varint. */
static inline void op_put_numbers(struct op_buffer *out, const uint64_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		op_put_varint(out, numbers[i]);
}

#define OP_PUT_NUMBERS(out, ...)                                                                   \
	op_put_numbers(out, (const uint64_t[]){ __VA_ARGS__ },                                     \
		       OP_LEN(((const uint64_t[]){ __VA_ARGS__ })))

/* How many entries of each table are stored already. */
struct op_table_sizes {
	size_t images, texts, contexts, functions, nodes, processes;
};

void op_put_header_block(struct op_codec *codec, struct op_buffer *out,
			 const struct op_header *header);
/* Appends the header block twice, because nothing in a segment can be read without it. */
void op_put_header_blocks(struct op_codec *codec, struct op_buffer *out,
			  const struct op_header *header);
void op_put_window_block(struct op_codec *codec, struct op_buffer *out,
			 const struct op_window *window, size_t event_count);
/*
 * Appends blocks for the entries in `fresh`, which are numbered on from `*stored`, and adds their
 * counts to `*stored`.
 */
void op_put_table_blocks(struct op_codec *codec, struct op_buffer *out,
			 const struct op_tables *fresh, struct op_table_sizes *stored);
/* Stores all of a segment but its rows: the header, the tables, the metrics and the windows. */
void op_put_segment_blocks(struct op_buffer *out, const struct op_segment *segment);

/*
 * The decoders return false for a damaged payload, and add the strings that they read to `strings`.
 * `version` is the block's format.
 */
bool op_take_header(struct op_cursor in, unsigned version, struct op_strings *strings,
		    struct op_segment *segment);
bool op_take_window(struct op_cursor in, struct op_strings *strings, struct op_window *window);
/*
 * These three append to the segment's tables. An entry whose block was lost gets a placeholder, so
 * that later entries keep their numbers.
 */
bool op_take_tables(struct op_cursor in, unsigned version, struct op_strings *strings,
		    struct op_segment *segment);
bool op_take_nodes(struct op_cursor in, struct op_segment *segment);
bool op_take_processes(struct op_cursor in, struct op_strings *strings, struct op_tables *tables);

static inline struct op_code_id op_take_code_id(struct op_cursor *in)
{
	uint32_t stored = (uint32_t)op_take_varint(in);

	return (struct op_code_id){ stored & ((1U << OP_CODE_NUMBER_BITS) - 1),
				    stored >> OP_CODE_NUMBER_BITS };
}

/* Collects groups, column by column, for one ROWS block. A zeroed structure is empty. */
struct op_row_columns {
	struct op_buffer groups, offsets, callers, samples, weights;
};

void op_columns_add(struct op_row_columns *columns, const struct op_group *group);
/*
 * Appends a ROWS block unless the columns are empty. Then it empties them and frees their memory.
 */
void op_put_rows_block(struct op_codec *codec, struct op_buffer *out,
		       struct op_row_columns *columns);
void op_row_columns_deinit(struct op_row_columns *columns);
/* `rows` is a writable pointer to the group's rows. Both last only for the call. */
typedef void op_group_visitor(void *context, const struct op_group *group, struct op_row *rows);
/* Visits each group of a ROWS block. Returns false if the payload is damaged. */
bool op_take_rows(struct op_cursor in, op_group_visitor *visit, void *context);
