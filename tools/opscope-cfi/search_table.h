/*
 * The search table of .eh_frame_hdr: the sorted start addresses of the code that has unwind
 * information. libdw uses the table to find a rule, but does not say how far a gap in the
 * information reaches. A browser has hundreds of megabytes of code in such gaps.
 */
#pragma once

#include "libutil/cursor.h"

struct search_table {
	struct op_cursor entries; /* It is empty if the file has no table that can be used. */
	uint64_t elf_vaddr; /* The address of .eh_frame_hdr, to which the entries are relative. */
};

/* Reads the header of the section, whose bytes the result borrows. */
struct search_table search_table_open(struct op_cursor section, uint64_t elf_vaddr);
/*
 * Returns the lowest start address above `elf_vaddr`, or UINT64_MAX if there is none. Without a
 * table any address may be a start, so the result is the next address.
 */
uint64_t search_table_next(const struct search_table *table, uint64_t elf_vaddr);
/* Returns the highest start address that is not above `elf_vaddr`, or 0 if there is none. */
uint64_t search_table_previous(const struct search_table *table, uint64_t elf_vaddr);
