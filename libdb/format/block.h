/*
 * Every file of samples is a run of blocks. A block has a type, a checksum and a payload, which may
 * be compressed. doc/format.md gives the bytes, and block_types.h lists the types.
 */
#pragma once

#include "libdb/format/block_types.h"
#include "libutil/buffer.h"
#include "libutil/error.h"

#define OP_FORMAT_VERSION 2		  /* The format that this release writes. */
#define OP_MOST_BLOCK_BYTES (64 * OP_MIB) /* The largest payload that is decompressed. */

/* Keeps zstd's state from one block to the next. A zeroed codec is ready for use. */
struct op_codec {
	void *compressor, *decompressor;
	struct op_buffer payload; /* The payload that was last decompressed. */
};

void op_codec_deinit(struct op_codec *codec);

/*
 * Appends a block to `out`. Its payload is the parts end to end. zstd is flushed after each part,
 * so that each gets entropy coding that suits its own bytes.
 */
void op_block_put(struct op_codec *codec, struct op_buffer *out, enum op_block_type type,
		  const struct op_buffer *parts, size_t part_count);
/*
 * Like op_block_put, but zstd hardly searches for repeats. This suits bytes with no pattern, in
 * which chance matches cost more than they save.
 */
void op_block_put_patternless(struct op_codec *codec, struct op_buffer *out,
			      enum op_block_type type, const struct op_buffer *parts,
			      size_t part_count);

/* A block that has been read. Its cursors point into the file's bytes. */
struct op_block {
	uint8_t version, type; /* The format's version, and an enum op_block_type. */
	bool compressed;
	bool is_required;      /* A reader that does not know the type must refuse the segment. */
	uint32_t payload_size; /* In bytes, after decompression. */
	struct op_cursor stored, whole; /* The payload as it is stored, and the whole block. */
};

/* An iterator over a file's blocks. Set `in` to the file's bytes, and zero the rest. */
struct op_block_walk {
	struct op_cursor in;
	unsigned damaged; /* How many stretches of bad bytes were skipped. */
	bool torn;	  /* The file ends in part of a block or in zeros, as after a crash. */
};

/* Whether a file starts with a block's magic number. One wrong byte is tolerated. */
bool op_starts_with_block(struct op_cursor in);
/* Finds the next block that has a valid checksum. Returns false at the end of the file. */
bool op_block_next(struct op_block_walk *walk, struct op_block *block);
/*
 * Returns the payload, which is borrowed until the codec is next used. The cursor's `overrun` is
 * set if the payload cannot be decompressed.
 */
struct op_cursor op_block_payload(struct op_codec *codec, const struct op_block *block);
