/*
 * Names the stubs of a procedure linkage table. Linkers lay them out differently, so each stub is
 * named by what it does: it jumps through a slot, and that slot's relocation names the function.
 */
#include "libimage/symbols.h"

struct slot {
	uint64_t elf_vaddr;
	const char *name;  /* It is NULL for an indirect function of the file's own. */
	uint64_t resolver; /* The address of the function that chooses such an indirect one. */
};

struct slots {
	struct slot *at;
	size_t len, cap;
};

static struct slot slot_of(const struct op_symbols *symbols, const struct op_section *section,
			   const GElf_Rela *relocation)
{
	Elf *elf = symbols->code->elf;
	Elf_Scn *table = elf_getscn(elf, section->header.sh_link);
	unsigned type = (unsigned)GELF_R_TYPE(relocation->r_info);
	int number = (int)GELF_R_SYM(relocation->r_info);
	struct slot slot = { .elf_vaddr = relocation->r_offset };
	GElf_Shdr header;
	GElf_Sym symbol;

	if (number && gelf_getshdr(table, &header) &&
	    gelf_getsym(elf_getdata(table, NULL), number, &symbol))
		slot.name = elf_strptr(elf, header.sh_link, symbol.st_name);
	if (!number && (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE))
		slot.resolver = (uint64_t)relocation->r_addend;
	return slot;
}

static void read_slots(const struct op_symbols *symbols, struct slots *slots)
{
	for (struct op_section section = { 0 }; op_elf_next_section(symbols->code, &section);) {
		bool has_addends = section.header.sh_type == SHT_RELA;
		Elf_Data *data = (has_addends || section.header.sh_type == SHT_REL) &&
						 section.header.sh_flags & SHF_ALLOC
					 ? elf_getdata(section.handle, NULL)
					 : NULL;
		GElf_Rela relocation = { 0 };
		GElf_Rel plain;

		for (int i = 0; data && (has_addends ? !!gelf_getrela(data, i, &relocation)
						     : !!gelf_getrel(data, i, &plain));
		     i++) {
			if (!has_addends)
				relocation = (GElf_Rela){ plain.r_offset, plain.r_info, 0 };
			unsigned type = (unsigned)GELF_R_TYPE(relocation.r_info);
			/*
			 * x86-64 and i386 share these numbers. Most other relocations are of data.
			 */
			bool is_data = type == R_X86_64_64 || type == R_X86_64_RELATIVE ||
				       type == R_AARCH64_ABS64 || type == R_AARCH64_RELATIVE;
			struct slot slot = is_data ? (struct slot){ 0 }
						   : slot_of(symbols, &section, &relocation);

			if (slot.resolver || (slot.name && *slot.name))
				OP_PUSH(*slots, slot);
		}
	}
	OP_SORT_BY_KEY(*slots);
}

static const struct slot *slot_at(const struct slots *slots, uint64_t elf_vaddr)
{
	size_t count = OP_COUNT_UP_TO(*slots, elf_vaddr);

	return count && slots->at && slots->at[count - 1].elf_vaddr == elf_vaddr
		       ? &slots->at[count - 1]
		       : NULL;
}

/*
 * Looks for "jmp *slot" among the stub's first bytes. On i386 the slot may be relative to the GOT.
 */
static const struct slot *x86_target(const struct slots *slots, struct op_cursor stub,
				     uint64_t start, bool is_64, uint64_t got)
{
	for (size_t at = 0; at + 6 <= stub.left; at++) {
		struct op_cursor in = op_cursor_from(stub, at);
		uint16_t opcode = op_take_u16(&in);
		uint64_t operand = (uint64_t)(int64_t)(int32_t)op_take_u32(&in);
		const struct slot *slot = NULL;

		if (opcode == 0x25ff)
			slot = slot_at(slots, is_64 ? start + at + 6 + operand : (uint32_t)operand);
		else if (opcode == 0xa3ff && !is_64)
			slot = slot_at(slots, (uint32_t)(got + operand));
		if (slot)
			return slot;
	}
	return NULL;
}

/* "adrp x16, page; ldr x17, [x16, #offset]". */
static const struct slot *arm64_target(const struct slots *slots, struct op_cursor stub,
				       uint64_t start)
{
	uint32_t adrp = op_take_u32(&stub), ldr = op_take_u32(&stub);
	int64_t pages = (int32_t)(((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) << 11) >> 11;

	if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
		return NULL;
	return slot_at(slots, (start & ~0xfffULL) + (uint64_t)pages * 4096 +
				      (uint64_t)(ldr >> 10 & 0xfff) * 8);
}

static size_t x86_stub_size(const struct op_section *section)
{
	struct op_cursor first = section->bytes;
	uint16_t opcode = op_take_u16(&first);

	/* A stub that is only a jump takes 8 bytes. All others, and a table's heading, take 16. */
	return (opcode == 0x25ff || opcode == 0xa3ff) && op_take(&first, 4) &&
			       op_take_u8(&first) != 0x68
		       ? 8
		       : 16;
}

static const char *name_stub(struct op_symbols *symbols, const char *target)
{
	OP_AUTO_FREE char *name = op_format("%.*s@plt", (int)strcspn(target, "@"), target);

	return op_strings_add(&symbols->made_names, name);
}

void op_symbols_add_stubs(struct op_symbols *symbols)
{
	const struct op_elf_file *code = symbols->code;
	OP_AUTO_FREE struct slots slots = { 0 };

	bool is_arm64 = code->layout.machine == EM_AARCH64;
	struct op_section got;

	read_slots(symbols, &slots);
	if (!op_elf_find_section(code, ".got.plt", &got))
		op_elf_find_section(code, ".got", &got);
	for (struct op_section section = { 0 }; op_elf_next_section(code, &section);) {
		if (!op_starts_with(section.name, ".plt") && strcmp(section.name, ".iplt") != 0)
			continue;
		size_t size = is_arm64 ? 16 : x86_stub_size(&section);

		for (uint64_t at = 0; at + size <= section.bytes.left; at += is_arm64 ? 4 : size) {
			struct op_cursor stub = op_cursor_over(section.bytes.at + at, size);
			uint64_t start = section.header.sh_addr + at;
			const struct slot *target =
				is_arm64 ? arm64_target(&slots, stub, start)
					 : x86_target(&slots, stub, start, code->layout.is_64,
						      got.header.sh_addr);

			if (target && target->name)
				OP_PUSH(symbols->stubs,
					{ start, start + size,
					  .name = name_stub(symbols, target->name) });
			else if (target)
				OP_PUSH(symbols->indirect_stubs,
					{ start, start + size, target->resolver });
		}
	}
}

void op_symbols_name_indirect_stubs(struct op_symbols *symbols)
{
	OP_EACH (stub, symbols->indirect_stubs) {
		size_t count = OP_COUNT_UP_TO(symbols->entries, stub->resolver);
		const struct op_symbol_entry *resolver =
			count ? &symbols->entries.at[count - 1] : NULL;

		if (resolver && resolver->start == stub->resolver && *resolver->name)
			OP_PUSH(symbols->stubs, { stub->start, stub->end,
						  .name = name_stub(symbols, resolver->name) });
	}
	/* The sort is stable and a lookup takes the last, so these win over an index's names. */
	OP_SORT_BY_KEY(symbols->stubs);
}
