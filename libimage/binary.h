/* A program or library that is given by its path, rather than found from a recording. */
#pragma once

#include "libimage/disassemble.h"
#include "libimage/elf_file.h"
#include "libutil/intern.h"

/* A function of .symtab. */
struct op_routine {
	uint64_t start, end;
	const char *name, *source;
	/* Among the local symbols of that name, and those of its source too: from 1, by address. */
	uint32_t ordinal, ordinal_in_source; /* 0 if it is global */
	bool is_function;
	OP_VEC(struct op_instruction)
	instructions; /* once they have been asked for; with no texts */
};

/* Zeroed is closed. Do not move an open one. */
struct op_binary {
	struct op_elf_file *file;
	struct op_image_info info;
	struct op_search search;
	struct op_image *image;
	OP_VEC(struct op_routine) routines; /* by address, after `op_binary_list_routines` */
};

/* `notes` may be NULL. */
struct op_error *op_binary_open(struct op_binary *binary, const char *path,
				const struct op_notes *notes);
void op_binary_close(struct op_binary *binary);

struct op_error *op_binary_list_routines(struct op_binary *binary); /* Fails if it is stripped. */
/* NULL if there is none. Of aliases it is always the same one. */
struct op_routine *op_binary_routine_at(const struct op_binary *binary, uint64_t elf_vaddr);
/* The instruction that starts there, or NULL. */
const struct op_instruction *op_routine_instruction(struct op_routine *routine,
						    const struct op_binary *binary,
						    uint64_t elf_vaddr);
