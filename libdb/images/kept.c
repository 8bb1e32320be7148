#include "libdb/images/kept.h"

#include "libutil/file.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <zstd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MOST_TEXT_BYTES OP_GIB
#define CHUNK_BYTES (128 * OP_KIB)

static struct op_error *mismatch(void)
{
	return op_fail_as(EBADMSG, "its checksum does not match");
}

enum op_kept_kind op_kept_kind_of(const char *file)
{
	static const char *const suffixes[] = {
		[OP_KEPT_PACKED] = OP_PACKED_SUFFIX,   [OP_KEPT_INDEX] = OP_NAMES_SUFFIX,
		[OP_KEPT_SYMBOLS] = ".symbols",	       [OP_KEPT_LOG] = ".jit",
		[OP_KEPT_DROPPED] = OP_DROPPED_SUFFIX,
	};

	if (*file == '.')
		return OP_KEPT_HIDDEN;
	for (enum op_kept_kind kind = OP_KEPT_PACKED; kind < OP_LEN(suffixes); kind++)
		if (op_ends_with(file, suffixes[kind]))
			return kind;
	return OP_KEPT_COPY;
}

char *op_kept_name_of(const char *file)
{
	enum op_kept_kind kind = op_kept_kind_of(file);

	return kind == OP_KEPT_PACKED || kind == OP_KEPT_INDEX || kind == OP_KEPT_DROPPED
		       ? op_memdup(file, (size_t)(strrchr(file, '.') - file))
		       : op_strdup(file);
}

uint32_t op_kept_owner(const char *file)
{
	const char *last_dash = strrchr(file, '-');

	return last_dash ? (uint32_t)strtoul(last_dash + 1, NULL, 10) : 0;
}

bool op_kept_exists(int images_dir, const char *name, const char *suffix)
{
	OP_AUTO_FREE char *file = op_format("%s%s", name, suffix);
	struct stat info;

	return *name && !fstatat(images_dir, file, &info, AT_SYMLINK_NOFOLLOW);
}

bool op_kept_is_of_same_build(const char *file, const struct op_image_info *image)
{
	char hex[OP_HASH_DIGITS + 1];

	if (image->kind != OP_IMAGE_ELF ||
	    !op_starts_with(file, op_hex(hex, image->identity, OP_HASH_SIZE)) ||
	    file[OP_HASH_DIGITS] != '-')
		return false;
	OP_AUTO_FREE char *name = op_kept_name_of(file);

	return strcmp(name, image->kept) != 0 &&
	       (!op_kept_owner(file) || op_kept_owner(file) == image->owner_uid);
}

void op_kept_mark_dropped(int images_dir, const char *name)
{
	OP_AUTO_FREE char *mark = op_format("%s" OP_DROPPED_SUFFIX, name);
	OP_AUTO_CLOSE int fd =
		openat(images_dir, mark, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);
}

struct op_error *op_kept_check_contents(int fd, const char *name)
{
	const char *dash = strchr(name, '-');
	uint8_t contents[OP_HASH_SIZE];
	char hex[OP_HASH_DIGITS + 1];
	struct stat info;

	if (fd < 0 || fstat(fd, &info))
		return op_fail_errno("cannot open it");
	OP_TRY(op_hash_file(fd, (uint64_t)info.st_size, contents));
	return dash && op_starts_with(dash + 1, op_hex(hex, contents, sizeof contents))
		       ? NULL
		       : mismatch();
}

static void free_decompressor(ZSTD_DCtx **decompressor)
{
	ZSTD_freeDCtx(*decompressor);
}

static struct op_error *expand(int packed, int plain)
{
	OP_AUTO(free_decompressor) ZSTD_DCtx *decompressor = ZSTD_createDCtx();
	OP_AUTO_FREE uint8_t *in = op_alloc(2, CHUNK_BYTES);
	ZSTD_inBuffer from = { in, 0, 0 };
	struct stat info;

	if (!decompressor || plain < 0 || fstat(packed, &info) ||
	    fchmod(plain, info.st_mode & 0604))
		return op_fail_errno("cannot expand it");
	for (uint64_t total = 0; total <= OP_MOST_KEPT_BYTES;) {
		ZSTD_outBuffer to = { in + CHUNK_BYTES, CHUNK_BYTES, 0 };

		if (from.pos == from.size) {
			ssize_t size = read(packed, in, CHUNK_BYTES);

			if (size < 0)
				return op_fail_errno("cannot read it");
			from = (ZSTD_inBuffer){ in, (size_t)size, 0 };
		}
		if (ZSTD_isError(ZSTD_decompressStream(decompressor, &to, &from)))
			break;
		if (!from.size && !to.pos)
			return NULL;
		if (!op_write_all(plain, to.dst, to.pos))
			return op_fail_errno("cannot expand it");
		total += to.pos;
	}
	return mismatch();
}

struct op_error *op_kept_open_elf(int images_dir, const char *file, int *out)
{
	OP_AUTO_CLOSE int fd = op_open_regular(images_dir, file, O_NOFOLLOW);

	*out = -1;
	if (fd >= 0 && op_kept_kind_of(file) == OP_KEPT_PACKED) {
		OP_AUTO_CLOSE int packed = op_take_fd(&fd);

		fd = op_memory_file("", 0);
		OP_TRY(expand(packed, fd));
	}
	OP_TRY(op_kept_check_contents(fd, file));
	*out = op_take_fd(&fd);
	return NULL;
}

/* Comparing the time first saves hashing a file that has plainly been replaced. */
static int open_original(const struct op_image_info *image)
{
	OP_AUTO_CLOSE int fd = *image->path == '/' ? op_open_regular(AT_FDCWD, image->path, 0) : -1;
	struct stat info;

	return fd >= 0 && !fstat(fd, &info) &&
			       op_timespec_ns(info.st_mtim) == image->modified_wall_ns &&
			       !op_failed(op_kept_check_contents(fd, image->kept))
		       ? op_take_fd(&fd)
		       : -1;
}

struct op_error *op_kept_open_binary(int images_dir, const struct op_image_info *image, int *fd)
{
	OP_AUTO_FREE char *packed = op_format("%s" OP_PACKED_SUFFIX, image->kept);

	if (!*image->kept || op_kept_exists(images_dir, image->kept, ""))
		return op_kept_open_elf(images_dir, image->kept, fd);
	*fd = open_original(image);
	return *fd >= 0 ? NULL : op_kept_open_elf(images_dir, packed, fd);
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

struct op_error *op_kept_excerpt_symbols(int images_dir, const char *name, const uint64_t *offsets,
					 size_t count, struct op_buffer *excerpt)
{
	OP_AUTO_FREE struct op_buffer text = { 0 };
	OP_AUTO_FREE struct op_buffer lines = { 0 };
	char heading[OP_SYMBOLS_HEADING_SIZE + 1];
	size_t next = 0;

	OP_TRY(op_kept_read_symbols(images_dir, name, &text));
	char *rest = op_buffer_text(&text);

	for (char *line; (line = op_next_line(&rest));) {
		char *symbol = line;
		uint64_t start = op_take_hex(&symbol), size = op_take_hex(&symbol);

		while (next < count && offsets[next] < start)
			next++;
		/* A list without any symbol would be taken for a damaged one. */
		if (*symbol && (!lines.len || (next < count && offsets[next] - start < size)))
			op_put_format(&lines, "%s\n", line);
	}
	op_symbols_heading(heading, lines.at, lines.len);
	op_put(excerpt, heading, OP_SYMBOLS_HEADING_SIZE);
	op_put(excerpt, lines.at, lines.len);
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

	switch (op_kept_kind_of(name)) {
	case OP_KEPT_SYMBOLS:
		return op_kept_read_symbols(images_dir, name, &bytes);
	case OP_KEPT_LOG:
		return op_kept_read_log(images_dir, name, &bytes, &(bool){ false });
	case OP_KEPT_INDEX:
		OP_TRY(op_read_file(images_dir, name, OP_MOST_INDEX_BYTES, &bytes));
		return op_names_check(op_buffer_cursor(&bytes));
	case OP_KEPT_COPY:
	case OP_KEPT_PACKED:
		return op_kept_open_elf(images_dir, name, &fd);
	default:
		return NULL;
	}
}
