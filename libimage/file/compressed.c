/* ELF files that are inside other ELF files, or that need expanding. */
#include "libimage/file/elf_file.h"

#include "libutil/file.h"

#include <lzma.h>
#include <unistd.h>
#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2
#define MOST_MINI_BYTES (256 * OP_MIB)
#define MOST_EXPANDED_BYTES (8 * OP_GIB)

/* Takes over the bytes. It needs no descriptor, which a confined helper could not get. */
static struct op_elf_file *adopt_bytes(struct op_buffer *bytes)
{
	Elf *elf = elf_memory((char *)bytes->at, bytes->len);

	if (elf_kind(elf) != ELF_K_ELF) {
		elf_end(elf);
		return NULL;
	}
	struct op_elf_file *file = OP_NEW(struct op_elf_file);

	*file = (struct op_elf_file){ -1, op_strdup(""), elf, op_buffer_cursor(bytes),
				      .layout.is_64 = gelf_getclass(elf) == ELFCLASS64 };
	*bytes = (struct op_buffer){ 0 };
	return file;
}

struct op_elf_file *op_elf_mini_debug_info(const struct op_elf_file *file)
{
	OP_AUTO_FREE struct op_buffer out = { 0 };
	lzma_stream stream = LZMA_STREAM_INIT;
	struct op_section section;

	if (!op_elf_find_section(file, ".gnu_debugdata", &section))
		return NULL;
	lzma_ret status = lzma_stream_decoder(&stream, MOST_MINI_BYTES, 0);

	stream.next_in = section.bytes.at;
	stream.avail_in = section.bytes.left;
	while (status == LZMA_OK && out.len < MOST_MINI_BYTES) {
		OP_RESERVE(out, out.len + 64 * OP_KIB);
		stream.next_out = out.at + out.len;
		stream.avail_out = out.cap - out.len;
		status = lzma_code(&stream, LZMA_FINISH);
		out.len = stream.total_out;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END ? adopt_bytes(&out) : NULL;
}

static bool patch(int fd, uint64_t at, uint64_t value, size_t word)
{
	return pwrite(fd, &value, word, (off_t)at) == (ssize_t)word;
}

/* Appends the section's contents to the copy, and points its header at them. */
static bool expand(const struct op_elf_file *file, const struct op_section *section, int copy,
		   uint64_t *end)
{
	size_t word = file->layout.is_64 ? 8 : 4;
	struct op_cursor in = op_cursor_from(section->bytes, word); /* past the type */
	uint64_t size = op_take_uint(&in, word), offset = (*end + 7) & ~7ULL;
	GElf_Ehdr header;

	op_take(&in, word); /* alignment */
	if (in.overrun || size > MOST_EXPANDED_BYTES || offset + size > MOST_EXPANDED_BYTES ||
	    !gelf_getehdr(file->elf, &header))
		return false;
	OP_AUTO_FREE uint8_t *plain = malloc(size + 1);
	uint64_t flags_at = header.e_shoff + elf_ndxscn(section->handle) * header.e_shentsize + 8;

	*end = offset + size;
	return plain && ZSTD_decompress(plain, size, in.at, in.left) == size &&
	       lseek(copy, (off_t)offset, SEEK_SET) >= 0 && op_write_all(copy, plain, size) &&
	       patch(copy, flags_at, section->header.sh_flags & ~(uint64_t)SHF_COMPRESSED, word) &&
	       patch(copy, flags_at + 2 * word, offset, word) &&
	       patch(copy, flags_at + 3 * word, size, word);
}

struct op_elf_file *op_elf_without_zstd(const struct op_elf_file *file)
{
	OP_AUTO_CLOSE int copy = -1;
	uint64_t end = file->bytes.left;

	for (struct op_section section = { 0 }; op_elf_next_section(file, &section);) {
		struct op_cursor in = section.bytes;

		if (!(section.header.sh_flags & SHF_COMPRESSED) ||
		    op_take_u32(&in) != COMPRESSED_WITH_ZSTD)
			continue;
		if (copy < 0)
			copy = op_memory_file(file->bytes.at, file->bytes.left);
		if (!expand(file, &section, copy, &end))
			return NULL;
	}
	return op_elf_file_open(op_take_fd(&copy), file->path);
}
