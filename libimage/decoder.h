/* Turns machine code into text, one instruction at a time, with libopcodes. */
#pragma once

#include "libutil/buffer.h"

/* Where control goes after an instruction. A call returns, so it counts as OP_GOES_ON. */
enum op_flow { OP_GOES_ON, OP_MAY_JUMP, OP_JUMPS, OP_RETURNS, OP_TRAPS };

struct op_decoded {
	size_t size;
	const char *text; /* It lasts until the next call on the decoder. */
	enum op_flow flow;
	uint64_t target; /* A jump's target; 0 for an indirect jump, or for none. */
};

struct op_decoding {
	uint16_t machine;    /* An EM_* value. */
	const char *options; /* As for objdump -M; or NULL. */
	/* It may add to the text after an address, such as a symbol's name. It may be NULL. */
	void (*describe)(void *context, uint64_t address, struct op_buffer *text);
	void *context;
};

struct op_decoder;

/* Returns objdump's name for the format, or NULL if the CPU cannot be disassembled here. */
const char *op_machine_format(uint16_t machine);
/* Returns NULL if the CPU cannot be disassembled here. The caller frees the result. */
struct op_decoder *op_decoder_new(struct op_decoding how);
void op_decoder_free(struct op_decoder *decoder); /* Accepts NULL. */
/* Decodes the first instruction of `code`. One that is cut short takes all of the bytes. */
struct op_decoded op_decode(struct op_decoder *decoder, struct op_cursor code, uint64_t address);
