#include "libdb/format/block.h"

#define XXH_INLINE_ALL
#include <xxhash.h>
#include <zstd.h>

#define MAGIC "oPsC"
#define MAGIC_SIZE 4
#define CHECKSUM_END 12 /* The checksum follows the magic, and covers the rest of the block. */
#define HEADER_SIZE 24
/* A block's last byte is not zero, so that a block that was cut and padded can be recognised. */
#define END_MARK '\n'
#define FLAG_ZSTD 1
#define FLAG_REQUIRED 2
#define WORTH_COMPRESSING 128 /* The smallest payload that is compressed, in bytes. */
#define ZSTD_LEVEL 1 /* Columns of varints gain from entropy coding, and little from matching. */

/*
 * These are not in zstd's stable API. Any setting gives a valid frame, so a change in zstd can only
 * affect the size.
 */
#define LITERAL_MODE ZSTD_c_experimentalParam5
#define HUFFMAN 1

void op_codec_deinit(struct op_codec *codec)
{
	ZSTD_freeCCtx(codec->compressor);
	ZSTD_freeDCtx(codec->decompressor);
	free(codec->payload.at);
	*codec = (struct op_codec){ 0 };
}

static void put_compressed(struct op_codec *codec, struct op_buffer *out,
			   const struct op_buffer *parts, size_t part_count, size_t total,
			   bool skips_matches)
{
	if (!codec->compressor)
		codec->compressor = ZSTD_createCCtx();
	if (!codec->compressor)
		abort();
	ZSTD_CCtx_reset(codec->compressor, ZSTD_reset_session_and_parameters);
	/* The lowest level hardly looks for matches, and omits Huffman coding by default. */
	bool only_codes =
		skips_matches &&
		!ZSTD_isError(ZSTD_CCtx_setParameter(codec->compressor, LITERAL_MODE, HUFFMAN));

	ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel,
			       only_codes ? ZSTD_minCLevel() : ZSTD_LEVEL);
	ZSTD_CCtx_setPledgedSrcSize(codec->compressor, total);
	OP_RESERVE(*out, out->len + ZSTD_compressBound(total) + 64 * part_count);
	for (size_t i = 0; i < part_count; i++) {
		ZSTD_outBuffer to = { out->at, out->cap, out->len };
		ZSTD_inBuffer from = { parts[i].at ? (const void *)parts[i].at : "", parts[i].len,
				       0 };

		/* With room for the worst case, only a lack of memory can leave work undone. */
		if (ZSTD_compressStream2(codec->compressor, &to, &from,
					 i + 1 < part_count ? ZSTD_e_flush : ZSTD_e_end))
			abort();
		out->len = to.pos;
	}
}

static void put_block(struct op_codec *codec, struct op_buffer *out, enum op_block_type type,
		      const struct op_buffer *parts, size_t part_count, bool skips_matches)
{
	size_t start = out->len, total = 0;

	for (size_t i = 0; i < part_count; i++)
		total += parts[i].len;
	op_put(out, MAGIC, MAGIC_SIZE);
	op_put_uint(out, 0, 8);
	op_put_uint(out, OP_FORMAT_VERSION, 1);
	op_put_uint(out, type, 1);
	op_put_uint(out,
		    (total >= WORTH_COMPRESSING ? FLAG_ZSTD : 0) |
			    (op_block_rules(type)->may_skip ? 0 : FLAG_REQUIRED),
		    2);
	op_put_uint(out, total, 4);
	op_put_uint(out, 0, 4);
	if (total >= WORTH_COMPRESSING)
		put_compressed(codec, out, parts, part_count, total, skips_matches);
	else
		for (size_t i = 0; i < part_count; i++)
			op_put(out, parts[i].at, parts[i].len);

	op_put_uint(out, END_MARK, 1);

	uint8_t *block = out->at + start;
	uint32_t stored = (uint32_t)(out->len - start - HEADER_SIZE - 1);

	memcpy(block + HEADER_SIZE - sizeof stored, &stored, sizeof stored);
	uint64_t checksum = XXH3_64bits(block + CHECKSUM_END, out->len - start - CHECKSUM_END);
	memcpy(block + MAGIC_SIZE, &checksum, sizeof checksum);
}

void op_block_put(struct op_codec *codec, struct op_buffer *out, enum op_block_type type,
		  const struct op_buffer *parts, size_t part_count)
{
	put_block(codec, out, type, parts, part_count, false);
}

void op_block_put_patternless(struct op_codec *codec, struct op_buffer *out,
			      enum op_block_type type, const struct op_buffer *parts,
			      size_t part_count)
{
	put_block(codec, out, type, parts, part_count, true);
}

/* Decodes the block at the start of `in`. Returns whether it is complete and its checksum holds. */
static bool take_block(struct op_cursor in, struct op_block *block)
{
	const uint8_t *magic = op_take(&in, MAGIC_SIZE);
	uint64_t checksum = op_take_u64(&in);

	block->version = op_take_u8(&in);
	block->type = op_take_u8(&in);
	uint64_t flags = op_take_u16(&in);

	block->compressed = flags & FLAG_ZSTD;
	block->is_required = flags & FLAG_REQUIRED;
	block->payload_size = op_take_u32(&in);
	block->stored = op_take_part(&in, op_take_u32(&in));
	block->stored.overrun |= !op_take(&in, 1);
	block->whole = op_cursor_over(magic, HEADER_SIZE + block->stored.left + 1);
	return magic && !in.overrun && !memcmp(magic, MAGIC, MAGIC_SIZE) &&
	       checksum == XXH3_64bits(magic + CHECKSUM_END, block->whole.left - CHECKSUM_END);
}

/* Whether the bytes are what an interrupted write leaves: the start of a block, and then zeros. */
static bool is_torn(struct op_cursor in)
{
	size_t whole = in.left;
	struct op_block block;

	while (in.left && !in.at[in.left - 1])
		in.left--;
	if (memcmp(in.at, MAGIC, OP_MIN(in.left, MAGIC_SIZE)) != 0)
		return false;
	take_block(in, &block);
	if (!block.stored.overrun || whole <= HEADER_SIZE)
		return block.stored.overrun;

	/* A whole block whose length alone is wrong was damaged afterwards. */
	OP_AUTO_FREE uint8_t *mended = op_memdup(in.at, whole);
	uint32_t stored = (uint32_t)(whole - HEADER_SIZE - 1);

	memcpy(mended + HEADER_SIZE - sizeof stored, &stored, sizeof stored);
	return !take_block(op_cursor_over(mended, whole), &block);
}

bool op_starts_with_block(struct op_cursor in)
{
	unsigned right = 0;

	for (size_t i = 0; i < MAGIC_SIZE; i++)
		right += op_take_u8(&in) == (uint8_t)MAGIC[i];
	return right >= MAGIC_SIZE - 1;
}

bool op_block_next(struct op_block_walk *walk, struct op_block *block)
{
	struct op_cursor from = walk->in;

	while (walk->in.left) {
		if (take_block(walk->in, block)) {
			walk->damaged += walk->in.at != from.at;
			op_take(&walk->in, block->whole.left);
			return true;
		}
		const uint8_t *next = memmem(walk->in.at + 1, walk->in.left - 1, MAGIC, MAGIC_SIZE);

		op_take(&walk->in, next ? (size_t)(next - walk->in.at) : walk->in.left);
	}
	if (from.left) {
		walk->torn = is_torn(from);
		walk->damaged += !walk->torn;
	}
	return false;
}

struct op_cursor op_block_payload(struct op_codec *codec, const struct op_block *block)
{
	if (!block->compressed)
		return block->stored;
	if (!codec->decompressor)
		codec->decompressor = ZSTD_createDCtx();
	if (!codec->decompressor || block->payload_size > OP_MOST_BLOCK_BYTES)
		return (struct op_cursor){ .overrun = true };
	OP_RESERVE(codec->payload, (size_t)block->payload_size + 1);
	size_t size =
		ZSTD_decompressDCtx(codec->decompressor, codec->payload.at, block->payload_size,
				    block->stored.at, block->stored.left);

	return size == block->payload_size ? op_cursor_over(codec->payload.at, size)
					   : (struct op_cursor){ .overrun = true };
}
