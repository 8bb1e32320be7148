/* The machine code of one ELF file, as the sources of unwind rules see it. */
#pragma once

#include "libelfid/elfid.h"
#include "librecord/unwind/rule.h"

#include <gelf.h>

struct code {
	Elf *elf;
	struct op_elf layout;
	const struct op_arch *arch; /* It is NULL if the file cannot be unwound. */
	struct op_cursor bytes;	    /* The whole file. */
};

/* Returns the bytes from an address on. There are none if the file does not load that address. */
static inline struct op_cursor code_at(const struct code *code, uint64_t elf_vaddr)
{
	uint64_t offset = UINT64_MAX;

	op_elf_vaddr_to_offset(&code->layout, elf_vaddr, &offset);
	return op_cursor_from(code->bytes, offset);
}

/* A rule, with the addresses for which it holds. */
struct ruling {
	struct op_rule rule;
	uint64_t until;	      /* The ELF address at which it ends. */
	bool starts_function; /* The address that was asked about may be a function's first. */
};
