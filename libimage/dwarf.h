/* Internal to libimage: source lines and inlined calls, through libdw. */
#pragma once

#include "libimage/elf_file.h"
#include "libimage/place.h"
#include "libimage/search.h"

struct op_dwarf;

/* NULL if the file has no usable information. The arguments are borrowed. */
struct op_dwarf *op_dwarf_open(const struct op_elf_file *file, const struct op_image_info *info,
			       struct op_search *search);
void op_dwarf_close(struct op_dwarf *dwarf); /* Accepts NULL. */
struct op_location op_dwarf_location(struct op_dwarf *dwarf, uint64_t elf_vaddr);
/* The first of the lines at a function's entry, which is its own and not that of inlined code. */
struct op_location op_dwarf_entry_location(struct op_dwarf *dwarf, uint64_t elf_vaddr);
size_t op_dwarf_inlines(struct op_dwarf *dwarf, uint64_t elf_vaddr,
			struct op_inline chain[OP_MOST_INLINES]);
size_t op_dwarf_scopes(struct op_dwarf *dwarf, uint64_t elf_vaddr,
		       struct op_scope scopes[OP_MOST_INLINES + 1]);
const struct op_elf_file *
op_dwarf_shared_file(const struct op_dwarf *dwarf); /* dwz's file, or NULL. */
