/* Reads the files in images/, and checks them, so that damage cannot become a wrong name. */
#include "libdb/images/kept.h"

#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HEX_SIZE (2 * OP_HASH_SIZE)
#define MOST_TEXT_BYTES OP_GIB

static struct op_error *mismatch(void)
{
	return op_fail_as(EBADMSG, "its checksum does not match");
}

bool op_kept_has_identity(const char *name, const uint8_t identity[OP_HASH_SIZE],
			  uint32_t *owner_uid)
{
	const char *last_dash = strrchr(name, '-');
	char hex[HEX_SIZE + 1];
	uint64_t uid;

	if (!op_starts_with(name, op_hex(hex, identity, OP_HASH_SIZE)) || !last_dash ||
	    !op_parse_u64(last_dash + 1, &uid))
		return false;
	*owner_uid = (uint32_t)uid;
	return true;
}

struct op_error *op_kept_open_elf(int images_dir, const char *name, int *out)
{
	OP_AUTO_CLOSE int fd = op_open_regular(images_dir, name, O_NOFOLLOW);
	const char *dash = strchr(name, '-');
	uint8_t contents[OP_HASH_SIZE];
	char hex[HEX_SIZE + 1];
	struct stat info;

	*out = -1;
	if (fd < 0 || fstat(fd, &info))
		return op_fail_errno("cannot open it");
	OP_TRY(op_hash_file(fd, (uint64_t)info.st_size, contents));
	if (!dash || !op_starts_with(dash + 1, op_hex(hex, contents, sizeof contents)))
		return mismatch();
	*out = op_take_fd(&fd);
	return NULL;
}

void op_symbols_heading(char heading[OP_SYMBOLS_HEADING_SIZE + 1], const void *text, size_t size)
{
	snprintf(heading, OP_SYMBOLS_HEADING_SIZE + 1, "## %016" PRIx64 "\n",
		 (uint64_t)XXH3_64bits(text, size));
}

struct op_error *op_kept_read_symbols(int images_dir, const char *name, struct op_buffer *text)
{
	char heading[OP_SYMBOLS_HEADING_SIZE + 1];

	OP_TRY(op_read_file(images_dir, name, MOST_TEXT_BYTES, text));
	if (text->len < 2 || !memchr(text->at, '#', 2)) /* The heading is optional. */
		return NULL;
	if (text->len < OP_SYMBOLS_HEADING_SIZE)
		return mismatch();
	op_symbols_heading(heading, text->at + OP_SYMBOLS_HEADING_SIZE,
			   text->len - OP_SYMBOLS_HEADING_SIZE);
	if (memcmp(heading, text->at, OP_SYMBOLS_HEADING_SIZE) != 0)
		return mismatch();
	memset(text->at, '\n', OP_SYMBOLS_HEADING_SIZE);
	return NULL;
}

struct op_error *op_kept_read_log(int images_dir, const char *name, struct op_buffer *pieces,
				  bool *is_whole)
{
	OP_AUTO(op_codec_deinit) struct op_codec codec = { 0 };
	struct op_block block;

	*is_whole = true;
	OP_TRY(op_read_file(images_dir, name, MOST_TEXT_BYTES, pieces));
	/* A log may also hold its pieces without blocks around them. */
	if (!op_starts_with_block(op_buffer_cursor(pieces)))
		return NULL;
	OP_AUTO_FREE struct op_buffer bytes = *pieces;
	struct op_block_walk walk = { .in = op_buffer_cursor(&bytes) };

	*pieces = (struct op_buffer){ 0 };
	while (op_block_next(&walk, &block) && !walk.damaged) {
		struct op_cursor piece = op_block_payload(&codec, &block);

		walk.damaged += piece.overrun || pieces->len > MOST_TEXT_BYTES;
		if (block.type == OP_BLOCK_JIT_PIECE)
			op_put(pieces, piece.at, piece.left);
	}
	*is_whole = !walk.damaged && !walk.torn;
	return walk.damaged ? mismatch() : NULL;
}

struct op_error *op_kept_check(int images_dir, const char *name)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };
	OP_AUTO_CLOSE int fd = -1;

	if (op_ends_with(name, ".symbols"))
		return op_kept_read_symbols(images_dir, name, &bytes);
	if (op_ends_with(name, ".jit"))
		return op_kept_read_log(images_dir, name, &bytes, &(bool){ false });
	return op_kept_open_elf(images_dir, name, &fd);
}
