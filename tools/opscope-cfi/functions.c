#include "tools/opscope-cfi/functions.h"

#include "libutil/text.h"

/* V8 links some of its generated code into the binary. */
static bool is_generated(const char *name)
{
	return name && op_starts_with(name, "Builtins_");
}

static void read_functions(struct functions *functions, Elf *elf)
{
	GElf_Shdr header;
	GElf_Sym symbol;

	functions->is_read = true;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		bool is_table = gelf_getshdr(section, &header) &&
				(header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM);
		Elf_Data *data = is_table ? elf_getdata(section, NULL) : NULL;

		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
			if (symbol.st_shndx && (GELF_ST_TYPE(symbol.st_info) == STT_FUNC ||
						(GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE &&
						 GELF_ST_BIND(symbol.st_info) != STB_LOCAL)))
				OP_PUSH(functions->starts,
					{ symbol.st_value, symbol.st_size,
					  is_generated(elf_strptr(elf, header.sh_link,
								  symbol.st_name)) });
	}
	OP_SORT_BY_KEY(functions->starts);
}

struct extent extent_around(struct functions *functions, const struct code *code,
			    uint64_t elf_vaddr)
{
	if (!functions->is_read)
		read_functions(functions, code->elf);
	size_t count = OP_COUNT_UP_TO(functions->starts, elf_vaddr);
	struct function_start last =
		count ? functions->starts.at[count - 1] : (struct function_start){ 0 };
	uint64_t next =
		count < functions->starts.len ? functions->starts.at[count].start : UINT64_MAX;

	if (elf_vaddr - last.start < last.size)
		return (struct extent){ last.start, OP_MIN(next, last.start + last.size), true,
					last.is_generated };
	return (struct extent){ last.start + last.size, next, false, last.is_generated };
}
