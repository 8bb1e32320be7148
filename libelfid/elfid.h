/*
 * What identifies an ELF file, and how its bytes are laid out in memory.
 *
 * The daemon reads files of untrusted users with this, so it uses no ELF library: only the
 * program headers and notes are parsed, through a cursor. Both word sizes; little-endian only.
 */
#pragma once

#include "libutil/cursor.h"
#include "libutil/error.h"

#define OP_BUILD_ID_MAX 64
#define OP_HASH_SIZE 16

struct op_build_id {
	uint8_t size; /* 0 if there is none */
	uint8_t bytes[OP_BUILD_ID_MAX];
};

/* A PT_LOAD segment. */
struct op_elf_segment {
	uint64_t file_offset, file_size, elf_vaddr;
	bool executable;
};

struct op_elf {
	uint16_t machine; /* EM_* */
	bool is_64;
	struct op_build_id build_id;
	size_t segment_count;
	struct op_elf_segment segments[32];
};

struct op_error *op_elf_read(int fd, struct op_elf *elf);

/* Both fail for a position that no segment loads from the file. */
bool op_elf_offset_to_vaddr(const struct op_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr);
bool op_elf_vaddr_to_offset(const struct op_elf *elf, uint64_t elf_vaddr, uint64_t *file_offset);

/*
 * An image's identity: a hash of its build ID and its executable segments. Stripping a file does
 * not change it. Two programs that were given one build ID differ in it.
 */
struct op_error *op_elf_identity(int fd, const struct op_elf *elf, uint8_t identity[OP_HASH_SIZE]);
/* A hash of the first `size` bytes, which tells the copies of one identity apart. */
struct op_error *op_hash_file(int fd, uint64_t size, uint8_t hash[OP_HASH_SIZE]);

/* Looks through a run of ELF notes, such as /sys/kernel/notes. */
bool op_build_id_from_notes(struct op_cursor notes, struct op_build_id *id);
/* False if either is empty. perf pads shorter IDs to 20 bytes and cuts longer ones: both match. */
bool op_build_id_matches(const struct op_build_id *a, const struct op_build_id *b);
void op_running_kernel_build_id(struct op_build_id *id);
