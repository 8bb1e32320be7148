/* The checksummed, compressed block that every file in the store is made of. See doc/format.md. */
#pragma once

#include "libutil/buffer.h"
#include "libutil/error.h"

#define OP_FORMAT_VERSION 1
#define OP_MOST_BLOCK_BYTES (64 * OP_MIB)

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
};

/* Keeps zstd's state from one block to the next. Zeroed is ready. */
struct op_codec {
	void *compressor, *decompressor;
	struct op_buffer payload;
};

void op_codec_deinit(struct op_codec *codec);

/* The payload is the parts end to end. Each is compressed by its own statistics. */
void op_block_put(struct op_codec *codec, struct op_buffer *out, enum op_block_type type,
		  const struct op_buffer *parts, size_t part_count);
/* The same for bytes with no pattern, where chance matches cost more than they save. */
void op_block_put_patternless(struct op_codec *codec, struct op_buffer *out,
			      enum op_block_type type, const struct op_buffer *parts,
			      size_t part_count);

struct op_block {
	uint8_t version, type;
	bool compressed;
	uint32_t payload_size;
	struct op_cursor stored, whole;
};

struct op_block_walk {
	struct op_cursor in;
	unsigned damaged; /* stretches of bytes that were passed over */
	bool torn;	  /* the file ends in part of a block, or in zeros */
};

/* Whether a file is made of blocks, even if one of its first bytes is damaged. */
bool op_starts_with_block(struct op_cursor in);
/* The next block whose checksum holds. */
bool op_block_next(struct op_block_walk *walk, struct op_block *block);
/* Borrowed until the codec is next used. Overrun if it does not decompress. */
struct op_cursor op_block_payload(struct op_codec *codec, const struct op_block *block);
