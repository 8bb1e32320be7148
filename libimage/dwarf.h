/*
 * Internal to libimage: reads source lines and inlined calls from a file's DWARF debug information,
 * through libdw. Strings are borrowed until the `op_dwarf` is closed.
 */
#pragma once

#include "libimage/file/elf_file.h"
#include "libimage/file/search.h"
#include "libimage/place.h"

struct op_dwarf;

/* The caller closes the result, which borrows `file`. It is NULL if no DWARF is usable. */
struct op_dwarf *op_dwarf_open(const struct op_elf_file *file, const struct op_image_info *info,
			       struct op_search *search);
void op_dwarf_close(struct op_dwarf *dwarf); /* Accepts NULL. */
/* Returns the source line of an address. */
struct op_location op_dwarf_location(struct op_dwarf *dwarf, uint64_t elf_vaddr);
/*
 * Returns the first of the lines listed for a function's entry. That line is the function's own,
 * even if the function starts with inlined code.
 */
struct op_location op_dwarf_entry_location(struct op_dwarf *dwarf, uint64_t elf_vaddr);
/* Fills `chain` with the calls inlined at an address, innermost first. Returns how many. */
size_t op_dwarf_inlines(struct op_dwarf *dwarf, uint64_t elf_vaddr,
			struct op_inline chain[OP_MOST_INLINES]);
/*
 * Fills `scopes` with the function at an address, and then the calls inlined there, outermost
 * first. Returns how many, or 0 if the line or any inlined call is unknown.
 */
size_t op_dwarf_scopes(struct op_dwarf *dwarf, uint64_t elf_vaddr,
		       struct op_scope scopes[OP_MOST_INLINES + 1]);
/* Borrows the file to which the dwz tool moved shared DWARF, or returns NULL. Accepts NULL. */
const struct op_elf_file *op_dwarf_shared_file(const struct op_dwarf *dwarf);
/*
 * Returns the owner of the file that holds the DWARF, or 0 for a copy in the session or for NULL.
 */
uint32_t op_dwarf_outside_owner(const struct op_dwarf *self);
