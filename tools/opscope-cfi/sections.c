#include "tools/opscope-cfi/sections.h"

#include "libutil/text.h"
#include "tools/opscope-cfi/go.h"

/* Fills in `header`, and returns the section's name. It returns "" if either is unreadable. */
static const char *describe(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
	size_t names;
	const char *name = gelf_getshdr(section, header) && !elf_getshdrstrndx(elf, &names)
				   ? elf_strptr(elf, names, header->sh_name)
				   : NULL;

	return name ? name : "";
}

static void add_section(struct sections *sections, const char *name, const GElf_Shdr *header)
{
	uint64_t end = header->sh_addr + header->sh_size;

	sections->has_debug_frame |= op_ends_with(name, "debug_frame");
	sections->has_go_table |= op_is_go_section(name);
	if (!strcmp(name, ".text"))
		sections->text = (struct extent){ header->sh_addr, .end = end };
	if (header->sh_flags & SHF_EXECINSTR && end > header->sh_addr)
		OP_PUSH(sections->code, { header->sh_addr, end,
					  op_starts_with(name, ".plt") || !strcmp(name, ".iplt") });
}

static void add_segments(struct sections *sections, const struct op_elf *layout)
{
	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct op_elf_segment *segment = &layout->segments[i];

		if (segment->executable)
			OP_PUSH(sections->code, { segment->elf_vaddr,
						  .end = segment->elf_vaddr + segment->file_size });
	}
}

struct sections read_sections(const struct code *code)
{
	struct sections sections = { 0 };

	for (Elf_Scn *section = NULL; (section = elf_nextscn(code->elf, section));) {
		GElf_Shdr header = { 0 };

		add_section(&sections, describe(code->elf, section, &header), &header);
	}
	if (!sections.code.len)
		add_segments(&sections, &code->layout);
	OP_SORT_BY_KEY(sections.code);
	return sections;
}

const struct code_section *code_section_from(const struct sections *sections, uint64_t elf_vaddr)
{
	size_t at = OP_COUNT_UP_TO(sections->code, elf_vaddr);

	at -= at && elf_vaddr < sections->code.at[at - 1].end;
	return at < sections->code.len ? &sections->code.at[at] : NULL;
}

/*
 * libdw misses a search table whose section comes after .eh_frame, as the gold linker puts it, and
 * then reads every entry: 40 ms and 10 MB for a library of LLVM's. If it finds no section of that
 * name, it goes by the program headers, which lead to the table. It then takes the two to be as far
 * apart in the file as in memory.
 */
Dwarf_CFI *open_eh_frame(const struct code *code, bool has_search_table)
{
	const struct op_elf_segment *table = &code->layout.unwind_index;

	for (Elf_Scn *section = NULL;
	     has_search_table && (section = elf_nextscn(code->elf, section));) {
		GElf_Shdr header = { 0 };

		if (!strcmp(describe(code->elf, section, &header), ".eh_frame") &&
		    header.sh_type != SHT_NOBITS && header.sh_offset < table->file_offset &&
		    header.sh_addr - header.sh_offset == table->elf_vaddr - table->file_offset) {
			header.sh_name = 0;
			gelf_update_shdr(section, &header);
		}
	}
	return dwarf_getcfi_elf(code->elf);
}
