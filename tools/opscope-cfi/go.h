/* Makes unwind rules from Go's function table, which even a stripped program has. */
#pragma once

#include "libelfid/gopclntab.h"
#include "tools/opscope-cfi/code.h"

/* Fills in a zeroed ruling, or returns false if the table does not describe the address. */
bool go_rule(const struct code *code, const struct op_go_table *table, uint64_t elf_vaddr,
	     struct ruling *ruling);
