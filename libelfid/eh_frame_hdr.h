/*
 * The search table of .eh_frame_hdr: the sorted start addresses of the code that has unwind
 * information. libdw uses the table to find a rule, but does not say how far a gap in the
 * information reaches. A browser has hundreds of megabytes of code in such gaps.
 */
#pragma once

#include "libutil/cursor.h"

struct op_fde_table {
	struct op_cursor entries; /* It is empty if the file has no table that can be used. */
	uint64_t elf_vaddr; /* The address of .eh_frame_hdr, to which the entries are relative. */
};

/* Reads the header of the section, whose bytes the result borrows. */
struct op_fde_table op_fde_table_open(struct op_cursor section, uint64_t elf_vaddr);
/*
 * Returns the lowest start address above `elf_vaddr`, or UINT64_MAX if there is none. Without a
 * table any address may be a start, so the result is the next address.
 */
uint64_t op_fde_table_next(const struct op_fde_table *table, uint64_t elf_vaddr);
/* Returns the highest start address that is not above `elf_vaddr`, or 0 if there is none. */
uint64_t op_fde_table_previous(const struct op_fde_table *table, uint64_t elf_vaddr);
/*
 * Finds the two neighbouring starts that lie furthest apart. Returns the address of the first one's
 * FDE, and sets `*end` to the second.
 */
uint64_t op_fde_table_widest(const struct op_fde_table *table, uint64_t *end);
