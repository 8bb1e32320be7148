#include "libelfid/eh_frame_hdr.h"

#define ENTRY_BYTES 8 /* A start address and the address of its FDE. */
/*
 * The first four bytes that linkers write: version 1, and the encodings of a pointer, the count and
 * the entries. Those are DW_EH_PE_pcrel|sdata4, DW_EH_PE_udata4 and DW_EH_PE_datarel|sdata4.
 */
#define USUAL_HEADER 0x3b031b01

struct op_fde_table op_fde_table_open(struct op_cursor section, uint64_t elf_vaddr)
{
	if (op_take_u32(&section) != USUAL_HEADER)
		return (struct op_fde_table){ 0 };
	op_take(&section, 4);
	uint64_t count = op_take_u32(&section);

	return (struct op_fde_table){ op_take_part(&section, count * ENTRY_BYTES), elf_vaddr };
}

static uint64_t start_at(const struct op_fde_table *table, size_t index)
{
	struct op_cursor entry = op_cursor_from(table->entries, index * ENTRY_BYTES);

	return table->elf_vaddr + (uint64_t)(int64_t)(int32_t)op_take_u32(&entry);
}

uint64_t op_fde_table_widest(const struct op_fde_table *table, uint64_t *end)
{
	size_t widest = 0;

	*end = start_at(table, 0);
	for (size_t i = 0; i + 1 < table->entries.left / ENTRY_BYTES; i++)
		if (start_at(table, i + 1) - start_at(table, i) > *end - start_at(table, widest))
			*end = start_at(table, (widest = i) + 1);
	struct op_cursor entry = op_cursor_from(table->entries, widest * ENTRY_BYTES + 4);

	return table->elf_vaddr + (uint64_t)(int64_t)(int32_t)op_take_u32(&entry);
}

static size_t count_up_to(const struct op_fde_table *table, uint64_t elf_vaddr)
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

uint64_t op_fde_table_next(const struct op_fde_table *table, uint64_t elf_vaddr)
{
	if (!table->entries.left)
		return elf_vaddr + 1;
	size_t count = count_up_to(table, elf_vaddr);

	return count < table->entries.left / ENTRY_BYTES ? start_at(table, count) : UINT64_MAX;
}

uint64_t op_fde_table_previous(const struct op_fde_table *table, uint64_t elf_vaddr)
{
	size_t count = count_up_to(table, elf_vaddr);

	return count ? start_at(table, count - 1) : 0;
}
