/* A place in an image, and what can be known of it: its symbol, its source line and its scopes. */
#pragma once

#include "libutil/base.h"

enum op_unnamed {
	OP_NAMED,
	OP_UNNAMED_STRIPPED, /* the function's extent is known from unwind information */
	OP_UNNAMED_NO_SYMBOL,
	OP_UNNAMED_NO_FILE,
	OP_UNNAMED_NO_JIT_MAP,
	OP_UNNAMED_REUSED, /* JIT code, sampled just as its address changed hands */
	OP_UNNAMED_UNMAPPED,
	OP_UNNAMED_COUNT,
};

/* A place in an image. `base_ns` is that of its table entry, and matters only for JIT code. */
struct op_place {
	uint64_t offset, base_ns;
};

struct op_range {
	uint64_t start, end;
};

/* Addresses are ELF addresses; for the kernel, offsets; for JIT code, run-time addresses. */
struct op_symbol {
	uint64_t start, end; /* equal if the extent is unknown */
	const char *name;    /* as in the file; NULL if unnamed */
	enum op_unnamed unnamed;
};

/* Visits every symbol of a function, aliases too. An indirect one's code only chooses another. */
typedef void op_function_visitor(void *context, const char *name, uint64_t elf_vaddr,
				 bool is_indirect);

struct op_location {
	const char *file; /* NULL if unknown */
	uint32_t line;
};

#define OP_MOST_INLINES 64

struct op_inline {
	const char *name;
	struct op_location declared, called_from;
};

/* A function at some address, and the line of it that is meant there. */
struct op_scope {
	const char *name; /* for linking; NULL if the debug information has none */
	uint32_t first_line, line;
	uint32_t discriminator; /* among the blocks of that line, as the compiler wrote it */
};
