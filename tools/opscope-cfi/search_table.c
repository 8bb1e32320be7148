#include "tools/opscope-cfi/search_table.h"

#include <dwarf.h>

#define ENTRY_BYTES 8 /* A start address and the address of its FDE. */
/* Version 1, and the three encodings that linkers write: of a pointer, the count and the entries.
 */
#define USUAL_HEADER                                                                               \
	(1 | (DW_EH_PE_pcrel | DW_EH_PE_sdata4) << 8 | DW_EH_PE_udata4 << 16 |                     \
	 (DW_EH_PE_datarel | DW_EH_PE_sdata4) << 24)

struct search_table search_table_open(struct op_cursor section, uint64_t elf_vaddr)
{
	if (op_take_u32(&section) != USUAL_HEADER)
		return (struct search_table){ 0 };
	op_take(&section, 4);
	uint64_t count = op_take_u32(&section);

	return (struct search_table){ op_take_part(&section, count * ENTRY_BYTES), elf_vaddr };
}

static uint64_t start_at(const struct search_table *table, size_t index)
{
	struct op_cursor entry = op_cursor_from(table->entries, index * ENTRY_BYTES);

	return table->elf_vaddr + (uint64_t)(int64_t)(int32_t)op_take_u32(&entry);
}

static size_t count_up_to(const struct search_table *table, uint64_t elf_vaddr)
{
	size_t low = 0;

	for (size_t high = table->entries.left / ENTRY_BYTES; low < high;) {
		size_t middle = (low + high) / 2;

		if (start_at(table, middle) <= elf_vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t search_table_next(const struct search_table *table, uint64_t elf_vaddr)
{
	if (!table->entries.left)
		return elf_vaddr + 1;
	size_t count = count_up_to(table, elf_vaddr);

	return count < table->entries.left / ENTRY_BYTES ? start_at(table, count) : UINT64_MAX;
}

uint64_t search_table_previous(const struct search_table *table, uint64_t elf_vaddr)
{
	size_t count = count_up_to(table, elf_vaddr);

	return count ? start_at(table, count - 1) : 0;
}
