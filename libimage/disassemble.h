/* Disassembles one function of an image. */
#pragma once

#include "libimage/decoder.h"
#include "libimage/demangle.h"
#include "libimage/image.h"

struct op_instruction {
	uint64_t address;	 /* The kind of address that op_image_address returns. */
	uint64_t linked_address; /* The address in the ELF file; it differs only for the kernel. */
	size_t size;
	/* It lasts only for the visit, and may hold any bytes of a symbol's name. */
	const char *text;
	enum op_flow flow;
	uint64_t target; /* A jump's target, like `address`; 0 for an indirect jump, or for none. */
};

/* How to disassemble, and the callback that receives each instruction. */
struct op_disassembly {
	const char *options; /* As for objdump -M; or NULL. */
	enum op_demangle demangle;
	void (*visit)(void *context, const struct op_instruction *instruction);
	void *context;
};

/*
 * Returns objdump's name for the code's format, such as "elf64-x86-64". It returns NULL if the code
 * is missing, or is for a CPU that cannot be disassembled here.
 */
const char *op_code_format(const struct op_code *code);
/* Visits each instruction of the function that `place` is in, or none if its code is missing. */
void op_disassemble(struct op_image *image, struct op_place place,
		    const struct op_disassembly *how);
