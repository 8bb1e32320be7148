/*
 * Finds out whether code with no unwind information has set up a frame pointer, by searching for
 * the instruction of a prologue that does so. Until that instruction has run, the register points
 * at an older frame, and following it would silently leave callers out.
 */
#pragma once

#include "libelfid/elfid.h"

#include <gelf.h>

/* The state for one ELF file. The caller sets the first three members, and zeroes the others. */
struct prologues {
	Elf *elf;
	const struct op_elf *layout;
	struct op_cursor bytes; /* The whole file. */

	bool has_functions; /* `functions` has been read from the symbol tables. */
	OP_VEC(struct function_start) functions; /* Sorted by address. The caller frees `at`. */
	/* Caches the last search in code that no symbol covers: its address, and its result. */
	uint64_t scanned_to;
	bool scanned_found;
};

/*
 * Whether the frame pointer is set up at this address. `has_rules` tells which addresses have
 * unwind information, and a backward search stops at the first of those. A true result holds
 * up to `*until`, unless code with unwind information comes first.
 */
bool prologue_has_run(struct prologues *prologues, uint64_t elf_vaddr,
		      bool (*has_rules)(void *context, uint64_t elf_vaddr), void *context,
		      uint64_t *until);
