/* Internal to libimage: an open ELF file, through libelf. */
#pragma once

#include "libelfid/elfid.h"

#include <gelf.h>

struct op_elf_file {
	int fd;
	char *path;
	Elf *elf;
	struct op_cursor bytes;
	struct op_elf layout;
};

struct op_section {
	Elf_Scn *handle;
	GElf_Shdr header;
	const char *name;
	struct op_cursor bytes; /* as stored; empty if it has none or they lie outside the file */
};

/* Takes over `fd`, which may be -1. NULL if it is no ELF file. */
struct op_elf_file *op_elf_file_open(int fd, const char *path);
void op_elf_file_close(struct op_elf_file *file); /* Accepts NULL. */

/* Steps through the sections, starting from a zeroed `section`. */
bool op_elf_next_section(const struct op_elf_file *file, struct op_section *section);
bool op_elf_find_section(const struct op_elf_file *file, const char *name,
			 struct op_section *section);
bool op_elf_has_contents(const struct op_elf_file *file, const char *name); /* Accepts NULL. */
/* The rest of the file from a loaded address. */
struct op_cursor op_elf_bytes_at(const struct op_elf_file *file, uint64_t elf_vaddr);

/* In compressed.c. Each returns NULL if there is nothing of the kind, or it is damaged. */
struct op_elf_file *op_elf_mini_debug_info(const struct op_elf_file *file);
/* A copy whose zstd-compressed sections are expanded, because libdw before 0.189 cannot. */
struct op_elf_file *op_elf_without_zstd(const struct op_elf_file *file);
