/*
 * Internal to libimage and its helper: turns a binary's symbols into a names index
 * (libdb/images/names.h), and answers from an index as symbols.h does from the binary.
 */
#pragma once

#include "libimage/symbols.h"

struct op_debug_clues op_debug_clues_of(const struct op_elf_file *file);

/* Records every answer of `symbols` and `variables` in `names`, whose layout the caller has set. */
void op_names_fill(struct op_names *names, struct op_symbols *symbols,
		   const struct op_variables *variables);
/* Appends the index file for the symbols that an ELF file holds itself. */
struct op_error *op_names_encode_file(const struct op_elf_file *file, struct op_buffer *out);

/* Works as `op_symbols_find` does. The name is borrowed from the index. */
struct op_symbol op_names_find(const struct op_names *names, uint64_t elf_vaddr,
			       struct op_range *alike);
