#include "tools/opscope-cfi/prologue.h"

#include "libutil/text.h"

#define MOST_PROLOGUE_BYTES 48
#define MOST_FUNCTION_BYTES (16 * OP_KIB)

struct function_start {
	uint64_t start, size;
	bool is_generated;
};

/* V8 links some of its generated code into the binary. Like the rest, that always has a frame. */
static bool is_generated(const char *name)
{
	return name && op_starts_with(name, "Builtins_");
}

static void read_functions(struct prologues *prologues)
{
	GElf_Shdr header;
	GElf_Sym symbol;

	prologues->has_functions = true;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(prologues->elf, section));) {
		bool is_table = gelf_getshdr(section, &header) &&
				(header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM);
		Elf_Data *data = is_table ? elf_getdata(section, NULL) : NULL;

		for (int i = 0; data && gelf_getsym(data, i, &symbol); i++)
			if (symbol.st_shndx && (GELF_ST_TYPE(symbol.st_info) == STT_FUNC ||
						(GELF_ST_TYPE(symbol.st_info) == STT_NOTYPE &&
						 GELF_ST_BIND(symbol.st_info) != STB_LOCAL)))
				OP_PUSH(prologues->functions,
					{ symbol.st_value, symbol.st_size,
					  is_generated(elf_strptr(prologues->elf, header.sh_link,
								  symbol.st_name)) });
	}
	OP_SORT_BY_KEY(prologues->functions);
}

/* Whether the instruction that ends here copies the stack pointer to the frame pointer. */
static bool ends_frame_setup(const struct prologues *prologues, uint64_t elf_vaddr)
{
	uint64_t offset = UINT64_MAX;

	op_elf_vaddr_to_offset(prologues->layout, elf_vaddr - 4, &offset);
	struct op_cursor in = op_cursor_from(prologues->bytes, offset);
	uint32_t last = op_take_u32(&in);

	if (prologues->layout->machine == EM_AARCH64) /* add x29, sp, #N */
		return elf_vaddr % 4 == 0 && (last & 0xffc003ff) == 0x910003fd;
	return prologues->layout->is_64 ? last >> 8 == 0xe58948 || last >> 8 == 0xec8b48
					: last >> 16 == 0xe589;
}

bool prologue_has_run(struct prologues *prologues, uint64_t elf_vaddr,
		      bool (*has_rules)(void *context, uint64_t elf_vaddr), void *context,
		      uint64_t *until)
{
	if (!prologues->has_functions)
		read_functions(prologues);
	size_t count = OP_COUNT_UP_TO(prologues->functions, elf_vaddr);
	const struct function_start *function = count ? &prologues->functions.at[count - 1] : NULL;
	bool found = false;

	*until = count < prologues->functions.len ? prologues->functions.at[count].start
						  : UINT64_MAX;
	if (function && function->is_generated)
		return true;
	if (function && elf_vaddr - function->start < function->size) {
		*until = OP_MIN(*until, function->start + function->size);
		for (uint64_t at = function->start + 1;
		     at <= elf_vaddr && at <= function->start + MOST_PROLOGUE_BYTES && !found; at++)
			found = ends_frame_setup(prologues, at);
		return found;
	}
	uint64_t floor = function ? function->start + function->size : 0;

	for (uint64_t at = elf_vaddr; at > floor && elf_vaddr - at < MOST_FUNCTION_BYTES &&
				      !found && !has_rules(context, at - 1);
	     at--) {
		if (at == prologues->scanned_to) {
			found = prologues->scanned_found;
			break;
		}
		found = ends_frame_setup(prologues, at);
	}
	prologues->scanned_to = elf_vaddr;
	prologues->scanned_found = found;
	return found;
}
