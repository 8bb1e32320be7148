/*
 * Whether code with no unwind information has set up a frame pointer. If it has not, that register
 * still leads to some older frame, and following it would silently leave callers out.
 */
#pragma once

#include "libelfid/elfid.h"

#include <gelf.h>

/* Zeroed, with the first three members set. */
struct prologues {
	Elf *elf;
	const struct op_elf *layout;
	struct op_cursor bytes;

	bool has_functions;
	OP_VEC(struct function_start) functions;
	/* where no symbol helps: the last address asked about, and the answer */
	uint64_t scanned_to;
	bool scanned_found;
};

/* `has_rules` tells which addresses have unwind information: a search goes back no further. */
bool prologue_has_run(struct prologues *prologues, uint64_t elf_vaddr,
		      bool (*has_rules)(void *context, uint64_t elf_vaddr), void *context);
