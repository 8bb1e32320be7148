#include "libimage/indexed.h"

#include <stdio.h>

struct op_debug_clues op_debug_clues_of(const struct op_elf_file *file)
{
	struct op_debug_clues clues = { .has_symbol_table = op_elf_has_contents(file, ".symtab") };
	struct op_section section;

	clues.has_text = op_elf_find_section(file, ".text", &section);
	clues.text_vaddr = section.header.sh_addr;
	clues.text_size = section.header.sh_size;
	op_elf_find_section(file, ".gnu_debuglink", &section);
	const char *link = op_base_name(op_take_cstring(&section.bytes));

	section.bytes = op_cursor_from(section.bytes, section.bytes.left - 4);
	clues.link_crc = op_take_u32(&section.bytes);
	if (!section.bytes.overrun)
		snprintf(clues.link, sizeof clues.link, "%s", link);
	return clues;
}

/* Returns the offsets around this one that lie in the same segments, and so have one bias. */
static struct op_range stretch_around(const struct op_elf *layout, uint64_t offset)
{
	struct op_range stretch = { 0, UINT32_MAX };

	for (size_t i = 0; i < layout->segment_count; i++) {
		const struct op_elf_segment *segment = &layout->segments[i];

		op_range_narrow(&stretch, offset, segment->file_offset);
		op_range_narrow(&stretch, offset, segment->file_offset + segment->file_size);
	}
	return stretch;
}

static void add_range(struct op_names *names, struct op_named_range range, uint64_t elf_vaddr,
		      struct op_symbol symbol)
{
	/* Only a damaged file has a function of 4 GB. It is cut to the range. */
	bool fits = symbol.start <= elf_vaddr && symbol.end >= elf_vaddr + range.size &&
		    symbol.end - symbol.start <= UINT32_MAX;

	range.lead = fits ? (uint32_t)(elf_vaddr - symbol.start) : 0;
	range.function_size = fits ? (uint32_t)(symbol.end - symbol.start) : range.size;
	range.name = op_names_add_text(names, symbol.name);
	OP_PUSH(names->ranges, range);
}

/* Adds the functions in a stretch of the file, whose first byte has the address `elf_vaddr`. */
static void add_stretch(struct op_names *names, struct op_symbols *symbols, struct op_range stretch,
			uint64_t elf_vaddr)
{
	for (uint64_t offset = stretch.start, size; offset < stretch.end && elf_vaddr != UINT64_MAX;
	     offset += size, elf_vaddr += size) {
		struct op_range alike;
		uint8_t flags;
		struct op_symbol symbol = op_symbols_classify(symbols, elf_vaddr, &alike, &flags);

		size = OP_MIN(alike.end - elf_vaddr, stretch.end - offset);
		if (symbol.start < symbol.end)
			add_range(names,
				  (struct op_named_range){ (uint32_t)offset, (uint32_t)size,
							   .flags = flags },
				  elf_vaddr, symbol);
	}
}

void op_names_fill(struct op_names *names, struct op_symbols *symbols,
		   const struct op_variables *variables)
{
	for (uint64_t offset = 0, end, elf_vaddr; offset < UINT32_MAX; offset = end) {
		end = stretch_around(&names->layout, offset).end;
		if (op_elf_offset_to_vaddr(&names->layout, offset, &elf_vaddr))
			add_stretch(names, symbols, (struct op_range){ offset, end }, elf_vaddr);
	}
	OP_EACH (stub, symbols->indirect_stubs)
		OP_PUSH(names->indirect_stubs, *stub);
	OP_EACH (entry, symbols->entries)
		if (entry->source && op_symbols_source_of(symbols, entry->start))
			op_names_add_source(names, entry->start, entry->source);
	names->loaded_start = variables->loaded.start;
	names->loaded_end = variables->loaded.end;
	names->data_bias = variables->bias;
	names->has_data_bias = variables->has_one_bias;
	/* A lookup finds only the last of the variables that share an address. */
	OP_EACH (variable, variables->entries)
		if (variable + 1 == variables->entries.at + variables->entries.len ||
		    variable[1].start != variable->start)
			OP_PUSH(names->variables, { variable->start, variable->end,
						    op_names_add_text(names, variable->name) });
}

struct op_error *op_names_encode_file(const struct op_elf_file *file, struct op_buffer *out)
{
	OP_AUTO(op_names_deinit)
	struct op_names names = { .layout = file->layout, .clues = op_debug_clues_of(file) };
	struct op_elf_file *mini =
		names.clues.has_symbol_table ? NULL : op_elf_mini_debug_info(file);
	const struct op_symbol_source own = { .file = file }, extra = { .file = mini };
	struct op_symbols symbols = { 0 };
	struct op_variables variables;

	op_symbols_load(&symbols, own, extra);
	op_variables_load(&variables, own, extra);
	op_names_fill(&names, &symbols, &variables);
	free(variables.entries.at);
	op_symbols_deinit(&symbols);
	op_elf_file_close(mini);
	return op_names_encode(&names, out);
}

struct op_symbol op_names_find(const struct op_names *names, uint64_t elf_vaddr,
			       struct op_range *alike)
{
	struct op_symbol symbol = { .unnamed = OP_UNNAMED_NO_SYMBOL };
	uint64_t offset;

	*alike = (struct op_range){ elf_vaddr, elf_vaddr + 1 };
	if (!op_elf_vaddr_to_offset(&names->layout, elf_vaddr, &offset) || offset >= UINT32_MAX)
		return symbol;
	size_t count = op_names_count_up_to(names, offset);
	const struct op_named_range *range = count ? &names->ranges.at[count - 1] : NULL;
	struct op_range around = stretch_around(&names->layout, offset);

	if (count < names->ranges.len)
		op_range_narrow(&around, offset, names->ranges.at[count].offset);
	if (range && op_is_before(offset, (uint64_t)range->offset + range->size, &around)) {
		const char *name = (const char *)names->text.at + range->name;
		uint64_t start = elf_vaddr - (offset - range->offset) - range->lead;

		op_range_narrow(&around, offset, range->offset);
		symbol = (struct op_symbol){ start, start + range->function_size,
					     *name ? name : NULL,
					     *name ? OP_NAMED : OP_UNNAMED_STRIPPED };
	}
	*alike = (struct op_range){ elf_vaddr - (offset - around.start),
				    elf_vaddr + (around.end - offset) };
	return symbol;
}
