/*
 * A place is a position in an image, as a sample records it. This file defines it, and what
 * symbolizing can tell of it: its symbol, its source line and the calls inlined there.
 */
#pragma once

#include "libutil/base.h"

/* Why a place has no name. */
enum op_unnamed {
	OP_NAMED,
	OP_UNNAMED_STRIPPED,   /* Only the function's extent is known, from unwind information. */
	OP_UNNAMED_NO_SYMBOL,  /* No symbol covers the place. */
	OP_UNNAMED_NO_FILE,    /* The image's file is missing, damaged or unreadable. */
	OP_UNNAMED_NO_JIT_MAP, /* No JIT's map describes the address. */
	OP_UNNAMED_REUSED,   /* It is uncertain which JIT function had the address at that time. */
	OP_UNNAMED_UNMAPPED, /* Nothing was known to be mapped at the address. */
	OP_UNNAMED_COUNT,
};

/*
 * `offset` is a frame's offset, whose meaning depends on the kind of image (libdb/format/frame.h).
 * `base_ns` comes from the image's table entry, and matters only for JIT code.
 */
struct op_place {
	uint64_t offset, base_ns;
};

/* The range includes `start` and excludes `end`. */
struct op_range {
	uint64_t start, end;
};

/*
 * A function or a variable. Its addresses are ELF addresses in an ELF image, offsets in the kernel
 * or a module, and run-time addresses in JIT code.
 */
struct op_symbol {
	uint64_t start, end; /* They are equal if the extent is unknown. */
	const char *name;    /* As in the file, so perhaps mangled; NULL if it is unnamed. */
	enum op_unnamed unnamed;
};

/*
 * Is called for every function symbol, aliases too. An indirect function (a GNU ifunc) only chooses
 * an implementation at load time.
 */
typedef void op_function_visitor(void *context, const char *name, uint64_t elf_vaddr,
				 bool is_indirect);

/* A line of source code. */
struct op_location {
	const char *file; /* NULL if it is unknown. */
	uint32_t line;
};

#define OP_MOST_INLINES 64

/* A call that the compiler inlined. */
struct op_inline {
	const char *name; /* The inlined function's name, perhaps mangled. */
	/* Where it is declared, and where it was called. */
	struct op_location declared, called_from;
};

/* One level of the chain of inlined calls at an address. */
struct op_scope {
	const char *name; /* The linkage name; NULL if the debug information has no name. */
	/*
	 * `first_line` is where the function is declared. `line` is the address's own line in the
	 * innermost scope, and the line of the inlined call in each outer scope.
	 */
	uint32_t first_line, line;
	uint32_t discriminator; /* DWARF's number for one of that line's basic blocks. */
};
