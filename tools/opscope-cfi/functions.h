/* The bounds of functions, by the symbol tables, for code that has no unwind information. */
#pragma once

#include "tools/opscope-cfi/code.h"

struct function_start {
	uint64_t start, size;
	bool is_generated;
};

/* Zero it. The tables are read at the first use, and the caller frees `starts.at`. */
struct functions {
	bool is_read;
	OP_VEC(struct function_start) starts; /* Sorted by address. */
};

/* The code around an address: one function, or all that lies between two. */
struct extent {
	uint64_t start, end;
	bool is_function;
	bool is_generated; /* It is code of V8's, which always has a frame pointer. */
};

struct extent extent_around(struct functions *functions, const struct code *code,
			    uint64_t elf_vaddr);
