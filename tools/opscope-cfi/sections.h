/*
 * What a file's section headers say about its code. Many linkers put constants and symbol tables in
 * the executable segment, so only the sections tell instructions from data.
 */
#pragma once

#include "tools/opscope-cfi/functions.h"

#include <elfutils/libdw.h>

struct code_section {
	uint64_t start, end; /* ELF addresses. */
	bool is_plt;	     /* It is a procedure linkage table. */
};

struct sections {
	/* Sorted by address. If no section is executable, these are the executable segments. */
	OP_VEC(struct code_section) code;
	struct extent text; /* The section of that name, or zeroes. */
	bool has_debug_frame, has_go_table;
};

/* The caller frees `code.at`. */
struct sections read_sections(const struct code *code);
/* Returns the section that holds an address, or else the next one, or else NULL. */
const struct code_section *code_section_from(const struct sections *sections, uint64_t elf_vaddr);
/* Opens .eh_frame, or returns NULL. It may erase that section's name from `code->elf`. */
Dwarf_CFI *open_eh_frame(const struct code *code, bool has_search_table);
