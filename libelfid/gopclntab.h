/*
 * Reads the pclntab, the table of functions that Go's runtime needs and that even a stripped Go
 * program therefore holds. It gives each function's name, and the size of its stack frame at each
 * instruction. The layouts of Go 1.2 and later are understood.
 */
#pragma once

#include "libelfid/elfid.h"

/* A table borrows the bytes of its file. */
struct op_go_table {
	/*
	 * The parts of the table: the names, the encoded frame sizes, the sorted index of
	 * functions, and the functions' records.
	 */
	struct op_cursor names, sizes, entries, functions;
	/*
	 * The number of functions, and the ELF address that theirs count from (0 before Go 1.18).
	 */
	uint64_t count, text_start;
	unsigned version; /* The Go release that brought the layout: 2, 16, 18 or 20. */
	/* The sizes of the smallest instruction and of a pointer, in bytes. */
	uint8_t quantum, word;
};

struct op_go_function {
	uint64_t start, end;  /* These are ELF addresses, and `end` is past the function. */
	const char *name;     /* It is borrowed from the file's bytes. */
	uint32_t frame_sizes; /* An offset into the table's `sizes`, or 0 if there are none. */
	/*
	 * An outermost function has no caller. One that switches stacks sets the stack pointer in a
	 * way that the frame sizes do not describe.
	 */
	bool is_outermost, switches_stack;
};

/* Tells whether a section of this name shows that the file has Go code, and so a table. */
bool op_is_go_section(const char *name);
/* Searches `file`, which is the whole ELF file, for the table. Returns false if there is none. */
bool op_go_table_find(struct op_cursor file, const struct op_elf *elf, struct op_go_table *table);
/* Gets the function at an index below `count`. Returns false if its record is damaged. */
bool op_go_function_at(const struct op_go_table *table, uint64_t index,
		       struct op_go_function *function);
/* Gets the function that contains an address. Returns false if there is none. */
bool op_go_function_find(const struct op_go_table *table, uint64_t elf_vaddr,
			 struct op_go_function *function);
/*
 * Sets `*size` to how far the stack pointer at `elf_vaddr` is below its value at the function's
 * entry, and `*until` to the address where that ends. Returns false if the table does not say.
 */
bool op_go_frame_size(const struct op_go_table *table, const struct op_go_function *function,
		      uint64_t elf_vaddr, int64_t *size, uint64_t *until);
