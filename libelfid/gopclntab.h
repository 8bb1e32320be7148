/*
 * The table of functions that Go's runtime needs, and that even a stripped Go program therefore
 * holds. It gives names, and the size of each frame. Go 1.2 and later.
 */
#pragma once

#include "libelfid/elfid.h"

struct op_go_table {
	struct op_cursor names, sizes, entries, functions; /* into the file's bytes */
	uint64_t count, text_start;
	unsigned version; /* the Go release that brought the layout: 2, 16, 18 or 20 */
	uint8_t quantum, word;
};

struct op_go_function {
	uint64_t start, end; /* ELF addresses */
	const char *name;
	uint32_t frame_sizes;
	bool is_outermost, switches_stack;
};

/* Whether a section of this name shows that there is Go code, and so a table worth looking for. */
bool op_is_go_section(const char *name);
/* `file` is the whole ELF file. */
bool op_go_table_find(struct op_cursor file, const struct op_elf *elf, struct op_go_table *table);
bool op_go_function_at(const struct op_go_table *table, uint64_t index,
		       struct op_go_function *function);
bool op_go_function_find(const struct op_go_table *table, uint64_t elf_vaddr,
			 struct op_go_function *function);
/* How far the stack pointer has moved since the function's entry, and until which address. */
bool op_go_frame_size(const struct op_go_table *table, const struct op_go_function *function,
		      uint64_t elf_vaddr, int64_t *size, uint64_t *until);
