/*
 * What identifies an ELF file, and how its bytes are laid out in memory. An `elf_vaddr` is an
 * address as the file's own headers and symbols give it, before the file is loaded.
 *
 * The daemon reads untrusted users' files with this code, so it uses no ELF library, and parses
 * only the program headers and notes, through a cursor. It reads 32-bit and 64-bit little-endian
 * files.
 */
#pragma once

#include "libutil/cursor.h"
#include "libutil/error.h"

#define OP_BUILD_ID_MAX 64
#define OP_HASH_SIZE 16

/* The ID that the linker put in the file's NT_GNU_BUILD_ID note. */
struct op_build_id {
	uint8_t size; /* It is 0 if the file has no build ID. */
	uint8_t bytes[OP_BUILD_ID_MAX];
};

/* A PT_LOAD segment. */
struct op_elf_segment {
	uint64_t file_offset, file_size, elf_vaddr;
	bool executable;
};

struct op_elf {
	uint16_t machine; /* An EM_* value. */
	bool is_64;
	struct op_build_id build_id;
	size_t segment_count;
	struct op_elf_segment segments[32];	     /* Any further segments are ignored. */
	struct op_elf_segment dynamic, unwind_index; /* PT_DYNAMIC and PT_GNU_EH_FRAME, or zeros. */
};

/* Reads the file's headers and build ID. The result holds nothing that needs freeing. */
struct op_error *op_elf_read(int fd, struct op_elf *elf);

/* These two return false for a position that no segment loads from the file. */
bool op_elf_offset_to_vaddr(const struct op_elf *elf, uint64_t file_offset, uint64_t *elf_vaddr);
bool op_elf_vaddr_to_offset(const struct op_elf *elf, uint64_t elf_vaddr, uint64_t *file_offset);

/*
 * Computes the file's identity, which is a hash of its build ID and its executable segments.
 * Stripping a file does not change its identity. Two different programs that were given the same
 * build ID have different identities.
 */
struct op_error *op_elf_identity(int fd, const struct op_elf *elf, uint8_t identity[OP_HASH_SIZE]);
/* Hashes the first `size` bytes, to tell apart files with one identity, such as a stripped copy. */
struct op_error *op_hash_file(int fd, uint64_t size, uint8_t hash[OP_HASH_SIZE]);
/* Gives the results of both those calls, and reads the file only once. */
struct op_error *op_elf_hash(int fd, const struct op_elf *elf, uint64_t size,
			     uint8_t identity[OP_HASH_SIZE], uint8_t contents[OP_HASH_SIZE]);

/* Finds the build ID in a series of ELF notes, such as /sys/kernel/notes, or returns false. */
bool op_build_id_from_notes(struct op_cursor notes, struct op_build_id *id);
/*
 * Compares two build IDs, and returns false if either is empty. perf pads or cuts every ID to 20
 * bytes, so if one has that size, only 20 bytes are compared.
 */
bool op_build_id_matches(const struct op_build_id *a, const struct op_build_id *b);
/* Gets the running kernel's build ID, which is empty if it cannot be read. */
void op_running_kernel_build_id(struct op_build_id *id);
