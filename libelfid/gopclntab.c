#include "libelfid/gopclntab.h"

#include <elf.h>

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

bool op_is_go_section(const char *name)
{
	return strstr(name, ".gopclntab") || !strcmp(name, ".go.buildinfo") ||
	       !strcmp(name, ".note.go.buildid");
}

static unsigned version_of(uint32_t magic)
{
	switch (magic) {
	case 0xfffffffb:
		return 2;
	case 0xfffffffa:
		return 16;
	case 0xfffffff0:
		return 18;
	case 0xfffffff1:
		return 20;
	default:
		return 0;
	}
}

static bool take_header(struct op_cursor whole, struct op_go_table *table)
{
	struct op_cursor in = whole;

	*table = (struct op_go_table){ .version = version_of(op_take_u32(&in)),
				       .names = whole,
				       .sizes = whole,
				       .functions = whole };
	if (!table->version || op_take_u16(&in))
		return false;
	table->quantum = op_take_u8(&in);
	table->word = op_take_u8(&in);
	if ((table->word != 4 && table->word != 8) || !table->quantum || table->quantum > 4)
		return false;
	table->count = op_take_uint(&in, table->word);
	table->entries = in;
	if (table->version >= 16) {
		op_take(&in, table->word); /* the number of source files */
		table->text_start = table->version >= 18 ? op_take_uint(&in, table->word) : 0;
		table->names = op_cursor_from(whole, op_take_uint(&in, table->word));
		op_take(&in, 2ULL * table->word); /* two tables of source files */
		table->sizes = op_cursor_from(whole, op_take_uint(&in, table->word));
		table->entries = table->functions =
			op_cursor_from(whole, op_take_uint(&in, table->word));
	}
	return !in.overrun && table->count && table->count < table->entries.left / 8;
}

static size_t field_size(const struct op_go_table *table)
{
	return table->version >= 18 ? 4 : table->word;
}

static uint64_t entry_field(const struct op_go_table *table, uint64_t position)
{
	struct op_cursor in = op_cursor_from(table->entries, position * field_size(table));

	return op_take_uint(&in, field_size(table));
}

bool op_go_function_at(const struct op_go_table *table, uint64_t index,
		       struct op_go_function *function)
{
	struct op_cursor in = op_cursor_from(table->functions, entry_field(table, 2 * index + 1));

	*function =
		(struct op_go_function){ .start = table->text_start + entry_field(table, 2 * index),
					 .end = table->text_start +
						entry_field(table, 2 * index + 2) };
	if (table->text_start + op_take_uint(&in, field_size(table)) != function->start)
		return false;
	struct op_cursor name = op_cursor_from(table->names, op_take_u32(&in));

	function->name = op_take_cstring(&name);
	op_take(&in, 8); /* arguments, deferred return */
	function->frame_sizes = op_take_u32(&in);
	op_take(&in, table->version >= 20 ? 21 : 17); /* up to and including its special ID */

	uint8_t flags = table->version >= 18 ? op_take_u8(&in) : 0;

	function->is_outermost =
		flags & FLAG_TOP_FRAME || !strcmp(function->name, "runtime.goexit");
	function->switches_stack = flags & FLAG_WRITES_SP;
	return !in.overrun && !name.overrun && function->end > function->start;
}

bool op_go_function_find(const struct op_go_table *table, uint64_t elf_vaddr,
			 struct op_go_function *function)
{
	uint64_t low = 0, high = table->count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (table->text_start + entry_field(table, 2 * middle) <= elf_vaddr)
			low = middle;
		else
			high = middle;
	}
	return op_go_function_at(table, low, function) && elf_vaddr >= function->start &&
	       elf_vaddr < function->end;
}

bool op_go_frame_size(const struct op_go_table *table, const struct op_go_function *function,
		      uint64_t elf_vaddr, int64_t *size, uint64_t *until)
{
	struct op_cursor in = op_cursor_from(table->sizes, function->frame_sizes);
	uint64_t value = UINT64_MAX;

	for (*until = function->start; function->frame_sizes;) {
		uint64_t change = op_take_delta(&in);

		if (in.overrun || (!change && *until != function->start))
			return false;
		value += change;
		*until += op_take_varint(&in) * table->quantum;
		*size = (int64_t)value;
		if (elf_vaddr < *until)
			return true;
	}
	return false;
}

/* Reads the pointer at an address: from its relative relocation if it has one, or from the file. */
static uint64_t relocated_word(struct op_cursor file, const struct op_elf *elf, uint64_t elf_vaddr)
{
	uint64_t relocation[2] = { elf_vaddr, elf->machine == EM_AARCH64 ? R_AARCH64_RELATIVE
									 : R_X86_64_RELATIVE },
		 offset;
	const uint8_t *found = memmem(file.at, file.left, relocation, sizeof relocation);
	struct op_cursor in = op_cursor_from(
		file, found ? (uint64_t)(found - file.at) + sizeof relocation
		      : op_elf_vaddr_to_offset(elf, elf_vaddr, &offset) ? offset
									: UINT64_MAX);

	return op_take_u64(&in);
}

/*
 * Finds the address of the text, or returns 0. The table's header has a field for it, which is zero
 * where it awaits a relocation, and in the newest releases. The runtime's moduledata has the
 * address too. That record starts with the table's address, and is recognised by its fields minpc
 * and text being equal.
 */
static uint64_t find_text_start(struct op_cursor file, const struct op_elf *elf,
				uint64_t table_vaddr)
{
	enum { HEADER_TEXT = 3 * 8, MODULE_FIRST_PC = 20 * 8, MODULE_TEXT = 22 * 8 };
	uint64_t text = relocated_word(file, elf, table_vaddr + HEADER_TEXT), module;

	for (const uint8_t *at = file.at;
	     !text && (at = memmem(at, file.left - (size_t)(at - file.at), &table_vaddr, 8));
	     at++) {
		if (!op_elf_offset_to_vaddr(elf, (uint64_t)(at - file.at), &module))
			continue;
		uint64_t first = relocated_word(file, elf, module + MODULE_FIRST_PC);

		if (first == relocated_word(file, elf, module + MODULE_TEXT))
			text = first;
	}
	return text;
}

static bool is_plausible(const struct op_go_table *table, const struct op_elf *elf)
{
	struct op_go_function first, last;
	uint64_t offset;

	return op_go_function_at(table, 0, &first) &&
	       op_go_function_at(table, table->count - 1, &last) &&
	       op_elf_vaddr_to_offset(elf, first.start, &offset) &&
	       op_elf_vaddr_to_offset(elf, last.start, &offset);
}

/* With cgo or as a PIE, the table may have no section of its own, so it is found by its magic. */
bool op_go_table_find(struct op_cursor file, const struct op_elf *elf, struct op_go_table *table)
{
	static const char magic_end[] = { '\xff', '\xff', '\xff', 0, 0 };
	const uint8_t *at = file.at;

	for (unsigned tries = 0; file.left && tries < 16;) {
		at = memmem(at + 1, file.left - (size_t)(at + 1 - file.at), magic_end,
			    sizeof magic_end);
		if (!at)
			break;
		uint64_t offset = (uint64_t)(at - 1 - file.at), elf_vaddr;
		struct op_go_function first;

		if (!take_header(op_cursor_from(file, offset), table) ||
		    !op_elf_offset_to_vaddr(elf, offset, &elf_vaddr) ||
		    !op_go_function_at(table, 0, &first))
			continue;
		tries++;
		if (table->version >= 18 && !table->text_start && table->word == 8)
			table->text_start = find_text_start(file, elf, elf_vaddr);
		if ((table->version < 18 || table->text_start) && is_plausible(table, elf))
			return true;
	}
	return false;
}
