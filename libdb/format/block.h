/*
 * Every file in the store is a run of blocks. A block has a type, a checksum and a payload, which
 * may be compressed. doc/format.md gives the bytes, and block_types.h lists the types.
 */
#pragma once

#include "libdb/format/block_types.h"
#include "libutil/buffer.h"
#include "libutil/error.h"

#define OP_FORMAT_VERSION 2
#define OP_MOST_BLOCK_BYTES (64 * OP_MIB)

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
	bool is_required; /* A reader that does not know the type must refuse the segment. */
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
