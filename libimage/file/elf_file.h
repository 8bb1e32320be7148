/*
 * Internal to libimage: an ELF file that is open through libelf. Its sections, names and bytes are
 * borrowed until it is closed.
 */
#pragma once

#include "libelfid/elfid.h"

#include <gelf.h>

struct op_elf_file {
	int fd; /* It is -1 for a file that is only in memory, whose `bytes` the structure owns. */
	char *path; /* It is "" for a session's kept copy, and for a file embedded in another. */
	Elf *elf;
	struct op_cursor bytes; /* The whole file, mapped into memory. */
	struct op_elf layout;	/* Its segments and build ID. */
};

struct op_section {
	Elf_Scn *handle;
	GElf_Shdr header;
	const char *name;
	/*
	 * The contents as stored, perhaps compressed. They are empty if the file does not hold
	 * them.
	 */
	struct op_cursor bytes;
};

/*
 * Takes over `fd`, which may be -1. The caller closes the result, which is NULL unless it is ELF.
 */
struct op_elf_file *op_elf_file_open(int fd, const char *path);
void op_elf_file_close(struct op_elf_file *file); /* Accepts NULL. */

/* Advances to the next section, starting from a zeroed `section`. Returns false after the last. */
bool op_elf_next_section(const struct op_elf_file *file, struct op_section *section);
/* Finds a section by name. If there is none, it zeroes `section` and returns false. */
bool op_elf_find_section(const struct op_elf_file *file, const char *name,
			 struct op_section *section);
/* Whether the file, which may be NULL, holds any bytes of the named section. */
bool op_elf_has_contents(const struct op_elf_file *file, const char *name);
/*
 * Returns the bytes from an ELF address to the end of the file; none if the address is not in it.
 */
struct op_cursor op_elf_bytes_at(const struct op_elf_file *file, uint64_t elf_vaddr);

/*
 * These two are in compressed.c. The caller closes the result, which is NULL if the file has no
 * such section or the section is damaged.
 *
 * The first unpacks MiniDebugInfo, the compressed symbol table in .gnu_debugdata.
 */
struct op_elf_file *op_elf_mini_debug_info(const struct op_elf_file *file);
/* Copies the file with its zstd sections decompressed, because libdw before 0.189 cannot. */
struct op_elf_file *op_elf_without_zstd(const struct op_elf_file *file);
