/*
 * A binary is a program or library that the user gives by its path, and not one that is found from
 * a recording. Its "routines" are the functions in its .symtab section.
 */
#pragma once

#include "libimage/disassemble.h"
#include "libimage/file/elf_file.h"
#include "libutil/intern.h"

/* A function in .symtab. Its strings are borrowed from the binary. */
struct op_routine {
	uint64_t start, end; /* ELF addresses. */
	/* `source` is a local symbol's source file, and "" for a global. */
	const char *name, *source;
	/*
	 * These tell apart local symbols of the same name. `ordinal` numbers them from 1, by
	 * address, and `ordinal_in_source` does so within one source file. Both are 0 for a global
	 * symbol.
	 */
	uint32_t ordinal, ordinal_in_source;
	bool is_function; /* It is false only while the routines are being listed. */
	/* op_routine_instruction fills these in on first use. Their `text` is NULL. */
	OP_VEC(struct op_instruction) instructions;
};

/* A zeroed binary is closed. An open one must not be moved, because `image` points into it. */
struct op_binary {
	struct op_elf_file *file;
	struct op_image_info info;
	struct op_search search;
	struct op_image *image;
	/* op_binary_list_routines fills these in, by address. */
	OP_VEC(struct op_routine) routines;
};

/* Opens a zeroed binary. `notes` receives warnings, and may be NULL. */
struct op_error *op_binary_open(struct op_binary *binary, const char *path,
				const struct op_notes *notes);
void op_binary_close(struct op_binary *binary);

/* Fills `binary->routines`. It fails if the file is stripped. */
struct op_error *op_binary_list_routines(struct op_binary *binary);
/*
 * Returns the routine that covers the address, or NULL. Among aliases it always picks the same one,
 * and prefers a global symbol.
 */
struct op_routine *op_binary_routine_at(const struct op_binary *binary, uint64_t elf_vaddr);
/* Returns the instruction that starts at the address, or NULL. The routine owns the result. */
const struct op_instruction *op_routine_instruction(struct op_routine *routine,
						    const struct op_binary *binary,
						    uint64_t elf_vaddr);
