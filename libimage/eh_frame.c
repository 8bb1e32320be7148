/* The extents of functions, from .eh_frame. libdw reads its rules, but does not list these. */
#include "libimage/symbols.h"

#include <dwarf.h>

static uint64_t take_pointer(struct op_cursor *in, uint8_t encoding, uint64_t own_vaddr,
			     size_t word)
{
	uint64_t value;

	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		value = op_take_uint(in, word);
		break;
	case DW_EH_PE_udata4:
		value = op_take_u32(in);
		break;
	case DW_EH_PE_sdata4:
		value = (uint64_t)(int64_t)(int32_t)op_take_u32(in);
		break;
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = op_take_u64(in);
		break;
	default:
		op_take(in, UINT64_MAX);
		return 0;
	}
	return value + ((encoding & 0x70) == DW_EH_PE_pcrel ? own_vaddr : 0);
}

/* How the entries that share this common entry write their addresses. */
static uint8_t encoding_of(struct op_cursor common, size_t word)
{
	struct op_cursor in = op_take_part(&common, op_take_u32(&common));

	op_take(&in, 5); /* its ID and version */
	const char *letters = op_take_cstring(&in);

	for (int skipped = 0; skipped < 4; skipped++) /* two factors, a register and a length */
		op_take_varint(&in);
	for (const char *letter = letters; *letters == 'z' && *letter && !in.overrun; letter++) {
		if (*letter == 'R')
			return op_take_u8(&in);
		if (*letter == 'P')
			take_pointer(&in, op_take_u8(&in), 0, word);
		if (*letter == 'L')
			op_take(&in, 1);
	}
	return DW_EH_PE_absptr;
}

/* With the section headers gone, a program header still leads to it. */
static struct op_cursor locate(const struct op_elf_file *file, uint64_t *elf_vaddr)
{
	struct op_section section;
	GElf_Phdr header;

	if (op_elf_find_section(file, ".eh_frame", &section)) {
		*elf_vaddr = section.header.sh_addr;
		return section.bytes;
	}
	for (int i = 0; gelf_getphdr(file->elf, i, &header); i++) {
		if (header.p_type != PT_GNU_EH_FRAME)
			continue;
		struct op_cursor in = op_elf_bytes_at(file, header.p_vaddr);
		uint8_t encoding = (uint8_t)(op_take_u32(&in) >> 8);

		*elf_vaddr =
			take_pointer(&in, encoding, header.p_vaddr + 4, file->layout.is_64 ? 8 : 4);
		return op_elf_bytes_at(file, *elf_vaddr);
	}
	return (struct op_cursor){ 0 };
}

void op_eh_frame_ranges(const struct op_elf_file *file, struct op_ranges *ranges)
{
	uint64_t base = 0, last_common = UINT64_MAX;
	const struct op_cursor whole = locate(file, &base);
	size_t word = file->layout.is_64 ? 8 : 4;
	uint8_t encoding = 0;

	for (struct op_cursor in = whole; in.left;) {
		uint64_t position = whole.left - in.left + 4;
		struct op_cursor entry = op_take_part(&in, op_take_u32(&in));
		uint32_t back = op_take_u32(&entry);

		if (entry.overrun)
			break;
		if (!back)
			continue;
		if (position - back != last_common)
			encoding = encoding_of(op_cursor_from(whole, last_common = position - back),
					       word);
		uint64_t start = take_pointer(&entry, encoding, base + position + 4, word);
		uint64_t size = take_pointer(&entry, encoding & 0x0f, 0, word);

		if (!entry.overrun && size)
			OP_PUSH(*ranges, { start, start + size });
	}
	OP_SORT_BY_KEY(*ranges);
}
