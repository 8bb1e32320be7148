#include "libelfid/elfid.h"

#include "libutil/file.h"

#include <elf.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#define MOST_NOTE_BYTES (64 * OP_KIB)
#define MOST_PROGRAM_HEADERS 1024
#define PERF_BUILD_ID_SIZE 20

bool op_build_id_from_notes(struct op_cursor notes, struct op_build_id *id)
{
	while (notes.left) {
		uint32_t name_size = op_take_u32(&notes), size = op_take_u32(&notes);
		uint32_t type = op_take_u32(&notes);
		const uint8_t *name = op_take(&notes, (name_size + 3ULL) & ~3ULL);
		const uint8_t *value = op_take(&notes, size);

		if (!name || !value)
			break;
		if (type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4) && size) {
			*id = (struct op_build_id){ .size = (uint8_t)OP_MIN(size,
									    OP_BUILD_ID_MAX) };
			memcpy(id->bytes, value, id->size);
			return true;
		}
		op_take(&notes, -size & 3);
	}
	return false;
}

bool op_build_id_matches(const struct op_build_id *a, const struct op_build_id *b)
{
	if (!a->size || !b->size)
		return false;
	if (a->size == b->size)
		return !memcmp(a->bytes, b->bytes, a->size);
	return (a->size == PERF_BUILD_ID_SIZE || b->size == PERF_BUILD_ID_SIZE) &&
	       !memcmp(a->bytes, b->bytes, PERF_BUILD_ID_SIZE);
}

void op_running_kernel_build_id(struct op_build_id *id)
{
	OP_AUTO_FREE struct op_buffer notes = { 0 };

	*id = (struct op_build_id){ 0 };
	if (!op_failed(op_read_file(AT_FDCWD, "/sys/kernel/notes", MOST_NOTE_BYTES, &notes)))
		op_build_id_from_notes(op_buffer_cursor(&notes), id);
}

static void read_notes(int fd, const struct op_elf_segment *where, struct op_build_id *id)
{
	size_t size = OP_MIN(where->file_size, MOST_NOTE_BYTES);
	OP_AUTO_FREE uint8_t *notes = op_alloc(size, 1);

	if (op_read_at(fd, notes, size, where->file_offset))
		op_build_id_from_notes(op_cursor_over(notes, size), id);
}

static uint32_t take_program_header(struct op_cursor in, bool is_64, struct op_elf_segment *segment)
{
	size_t word = is_64 ? 8 : 4;
	uint32_t type = op_take_u32(&in), flags = is_64 ? op_take_u32(&in) : 0;

	segment->file_offset = op_take_uint(&in, word);
	segment->elf_vaddr = op_take_uint(&in, word);
	op_take(&in, word); /* p_paddr */
	segment->file_size = op_take_uint(&in, word);
	op_take(&in, word); /* p_memsz */
	segment->executable = (is_64 ? flags : op_take_u32(&in)) & PF_X;
	return in.overrun ? PT_NULL : type;
}

struct op_error *op_elf_read(int fd, struct op_elf *elf)
{
	uint8_t header[sizeof(Elf64_Ehdr)];

	*elf = (struct op_elf){ 0 };
	if (!op_read_at(fd, header, sizeof header, 0) || memcmp(header, ELFMAG, SELFMAG) != 0)
		return op_fail("not an ELF file");
	if (header[EI_DATA] != ELFDATA2LSB)
		return op_fail("not a little-endian ELF file");
	elf->is_64 = header[EI_CLASS] == ELFCLASS64;

	size_t word = elf->is_64 ? 8 : 4;
	struct op_cursor in = op_cursor_from(op_cursor_over(header, sizeof header), EI_NIDENT + 2);

	elf->machine = op_take_u16(&in);
	op_take(&in, 4 + word); /* e_version, e_entry */
	uint64_t table_offset = op_take_uint(&in, word);
	op_take(&in, word + 6); /* e_shoff, e_flags, e_ehsize */
	size_t entry_size = op_take_u16(&in), count = op_take_u16(&in);

	if (count > MOST_PROGRAM_HEADERS || entry_size > 2 * sizeof(Elf64_Phdr))
		return op_fail("the ELF header is damaged");
	OP_AUTO_FREE uint8_t *table = op_alloc(count * entry_size, 1);

	if (!op_read_at(fd, table, count * entry_size, table_offset))
		return op_fail("the ELF program headers are cut short");
	for (size_t i = 0; i < count; i++) {
		struct op_elf_segment segment;
		uint32_t type = take_program_header(
			op_cursor_over(table + i * entry_size, entry_size), elf->is_64, &segment);

		if (type == PT_NOTE && !elf->build_id.size)
			read_notes(fd, &segment, &elf->build_id);
		else if (type == PT_LOAD && elf->segment_count < OP_LEN(elf->segments))
			elf->segments[elf->segment_count++] = segment;
		else if (type == PT_DYNAMIC)
			elf->dynamic = segment;
		else if (type == PT_GNU_EH_FRAME)
			elf->unwind_index = segment;
	}
	return NULL;
}

bool op_elf_offset_to_vaddr(const struct op_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr)
{
	bool found = false;

	for (size_t i = 0; i < elf->segment_count; i++) {
		const struct op_elf_segment *segment = &elf->segments[i];

		if (file_offset - segment->file_offset >= segment->file_size)
			continue;
		*elf_vaddr = file_offset - segment->file_offset + segment->elf_vaddr;
		found = true;
		if (segment->executable)
			break;
	}
	return found;
}

bool op_elf_vaddr_to_offset(const struct op_elf *elf, uint64_t elf_vaddr, uint64_t *file_offset)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		const struct op_elf_segment *segment = &elf->segments[i];

		if (elf_vaddr - segment->elf_vaddr < segment->file_size) {
			*file_offset = elf_vaddr - segment->elf_vaddr + segment->file_offset;
			return true;
		}
	}
	return false;
}

/* Feeds a range of the file to one hash or to two. `other` may be NULL. */
static struct op_error *hash_range(XXH3_state_t *state, XXH3_state_t *other, int fd,
				   uint64_t offset, uint64_t size)
{
	uint8_t chunk[64 * OP_KIB];

	while (size) {
		size_t step = OP_MIN(size, sizeof chunk);

		if (!op_read_at(fd, chunk, step, offset))
			return op_fail_errno("the file is cut short or unreadable");
		XXH3_128bits_update(state, chunk, step);
		if (other)
			XXH3_128bits_update(other, chunk, step);
		offset += step;
		size -= step;
	}
	return NULL;
}

static void finish_hash(const XXH3_state_t *state, uint8_t hash[OP_HASH_SIZE])
{
	XXH128_canonical_t canonical;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state));
	memcpy(hash, canonical.digest, OP_HASH_SIZE);
}

/* If `whole` is not NULL, it gets the file's first `*whole_to` bytes, which hold all the code. */
static struct op_error *hash_code(int fd, const struct op_elf *elf, uint8_t identity[OP_HASH_SIZE],
				  XXH3_state_t *whole, uint64_t *whole_to)
{
	XXH3_state_t state = { 0 };
	/* The ELF header is left out: strip rewrites it, and it may be in an executable segment. */
	uint64_t hashed_to = sizeof(Elf64_Ehdr);

	*whole_to = 0;
	XXH3_128bits_reset(&state);
	XXH3_128bits_update(&state, elf->build_id.bytes, elf->build_id.size);
	for (size_t i = 0; i < elf->segment_count; i++) {
		const struct op_elf_segment *segment = &elf->segments[i];
		uint64_t start = OP_MAX(segment->file_offset, hashed_to);
		uint64_t end = segment->file_offset + segment->file_size;

		if (!segment->executable || end <= start)
			continue;
		if (whole)
			OP_TRY(hash_range(whole, NULL, fd, *whole_to, start - *whole_to));
		XXH3_128bits_update(&state, &segment->elf_vaddr, sizeof segment->elf_vaddr);
		OP_TRY(hash_range(&state, whole, fd, start, end - start));
		*whole_to = hashed_to = end;
	}
	finish_hash(&state, identity);
	return NULL;
}

struct op_error *op_elf_identity(int fd, const struct op_elf *elf, uint8_t identity[OP_HASH_SIZE])
{
	return hash_code(fd, elf, identity, NULL, &(uint64_t){ 0 });
}

struct op_error *op_elf_hash(int fd, const struct op_elf *elf, uint64_t size,
			     uint8_t identity[OP_HASH_SIZE], uint8_t contents[OP_HASH_SIZE])
{
	XXH3_state_t whole = { 0 };
	uint64_t done;

	XXH3_128bits_reset(&whole);
	OP_TRY(hash_code(fd, elf, identity, &whole, &done));
	OP_TRY(hash_range(&whole, NULL, fd, done, size - OP_MIN(size, done)));
	finish_hash(&whole, contents);
	return NULL;
}

struct op_error *op_hash_file(int fd, uint64_t size, uint8_t hash[OP_HASH_SIZE])
{
	XXH3_state_t state = { 0 };

	XXH3_128bits_reset(&state);
	OP_TRY(hash_range(&state, NULL, fd, 0, size));
	finish_hash(&state, hash);
	return NULL;
}
