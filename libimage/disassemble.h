/* Turns one function's code into text, with libopcodes. */
#pragma once

#include "libimage/demangle.h"
#include "libimage/image.h"

/* Where control goes after an instruction. A call comes back, so it goes on. */
enum op_flow { OP_GOES_ON, OP_MAY_JUMP, OP_JUMPS, OP_RETURNS, OP_TRAPS };

struct op_instruction {
	uint64_t address; /* as `op_image_address` gives them */
	uint64_t linked_address;
	size_t size;
	const char *text; /* borrowed during the call; it may hold any bytes from a symbol's name */
	enum op_flow flow;
	uint64_t target; /* of a jump, as `address` is; 0 if it is computed */
};

struct op_disassembly {
	const char *options; /* as for objdump -M; may be NULL */
	enum op_demangle demangle;
	void (*visit)(void *context, const struct op_instruction *instruction);
	void *context;
};

/* Such as "elf64-x86-64". NULL if the code is missing, or is for a CPU that libopcodes lacks. */
const char *op_code_format(const struct op_code *code);
/* Visits each instruction of the function that `place` is in. */
void op_disassemble(struct op_image *image, struct op_place place,
		    const struct op_disassembly *how);
