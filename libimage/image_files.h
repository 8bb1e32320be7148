/*
 * Opens what was kept of an image: a names index or the binary itself, the list of a kernel's or a
 * module's symbols, or a JIT's map. Separate debug files are not among these.
 */
#pragma once

#include "libimage/file/search.h"
#include "libimage/indexed.h"
#include "libimage/jit_log.h"

struct op_listed_symbol {
	uint64_t start, end;
	const char *name;
};

/* The owner sets the first two members, and zeroes the rest. */
struct op_image_files {
	struct op_image_info info;
	struct op_search *search;
	bool has_opened, has_looked_for_code, has_looked_for_vmlinux;
	char *problem; /* Why there is no file to read names from, or NULL. */

	struct op_elf_file *code; /* For the kernel, it is a vmlinux if there is one. */
	uint64_t kernel_text;	  /* The vmlinux's address for offset 0. */
	bool has_index;
	struct op_names names; /* The binary's names index. */

	struct op_buffer list_text;
	OP_VEC(struct op_listed_symbol) list; /* It is sorted, and its names are in `list_text`. */
	struct op_jit_log jit;
};

/* Reads the least that names need. A second call does nothing. */
void op_image_files_open(struct op_image_files *files);
/* Returns the file that holds the code, or NULL. Names do not need it if there is an index. */
struct op_elf_file *op_image_files_code(struct op_image_files *files);
/* Returns the segments of an open image, or NULL if it has neither an index nor an ELF file. */
const struct op_elf *op_image_files_layout(const struct op_image_files *files);
void op_image_files_deinit(struct op_image_files *files);
