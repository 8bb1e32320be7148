#include "libimage/symbols.h"

#include "libelfid/gopclntab.h"

#define VERSION_IS_HIDDEN 0x8000

struct table {
	Elf_Data *data;
	size_t count;
	struct op_cursor names;	   /* cut to end in a NUL */
	struct op_cursor versions; /* For .dynsym, the contents of .gnu.version. */
};

static struct table table_of(const struct op_elf_file *file, const struct op_section *section)
{
	struct table table = { .data = elf_getdata(section->handle, NULL) };
	Elf_Data *names = elf_getdata(elf_getscn(file->elf, section->header.sh_link), NULL);
	if (table.data && names && names->d_buf) {
		table.count = table.data->d_size /
			      (file->layout.is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
		const uint8_t *first = names->d_buf, *last = memrchr(first, 0, names->d_size);

		table.names = op_cursor_over(first, last ? (size_t)(last - first) + 1 : 0);
	}
	struct op_section versions;

	if (section->header.sh_type == SHT_DYNSYM &&
	    op_elf_find_section(file, ".gnu.version", &versions))
		table.versions = versions.bytes;
	return table;
}

/* It reads nothing: most names are never shown, and each would be a wait for memory. */
static const char *name_in(const struct table *table, const GElf_Sym *symbol)
{
	return symbol->st_name < table->names.left ? (const char *)table->names.at + symbol->st_name
						   : "";
}

static bool is_table(const struct op_section *section)
{
	return section->header.sh_type == SHT_SYMTAB || section->header.sh_type == SHT_DYNSYM;
}

/* Goes through every symbol table of a file, which may be NULL. */
struct scan {
	const struct op_elf_file *file;
	struct op_section section;
	struct table table;
	size_t next;
	GElf_Sym symbol;
	const char *source; /* The source file that the table lists local symbols under, or NULL. */
};

static bool next_symbol(struct scan *scan)
{
	while (scan->next >= scan->table.count ||
	       !gelf_getsym(scan->table.data, (int)scan->next++, &scan->symbol)) {
		if (!scan->file || !op_elf_next_section(scan->file, &scan->section))
			return false;
		scan->table = is_table(&scan->section) ? table_of(scan->file, &scan->section)
						       : (struct table){ 0 };
		scan->next = 0;
		scan->source = NULL;
	}
	if (GELF_ST_TYPE(scan->symbol.st_info) == STT_FILE)
		scan->source = name_in(&scan->table, &scan->symbol);
	return true;
}

static const char *name_of(const struct scan *scan)
{
	return name_in(&scan->table, &scan->symbol);
}

bool op_elf_symbol_value(const struct op_elf_file *file, const char *name, uint64_t *value)
{
	for (struct scan scan = { .file = file }; next_symbol(&scan);) {
		*value = scan.symbol.st_value;
		if (!strcmp(name_of(&scan), name))
			return true;
	}
	return false;
}

void op_elf_each_function(const struct op_elf_file *file, op_function_visitor *visit, void *context)
{
	for (struct scan scan = { .file = file }; next_symbol(&scan);) {
		unsigned type = GELF_ST_TYPE(scan.symbol.st_info);

		if (scan.symbol.st_shndx != SHN_UNDEF &&
		    (type == STT_FUNC || type == STT_GNU_IFUNC))
			visit(context, name_of(&scan), scan.symbol.st_value, type == STT_GNU_IFUNC);
	}
}

void op_elf_each_symbol(const struct op_elf_file *file, op_symbol_visitor *visit, void *context)
{
	struct op_section section = { 0 };
	struct table table = op_elf_find_section(file, ".symtab", &section) && is_table(&section)
				     ? table_of(file, &section)
				     : (struct table){ 0 };
	const char *source = "";
	GElf_Sym symbol;

	for (size_t i = 0; i < table.count && gelf_getsym(table.data, (int)i, &symbol); i++) {
		if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
			source = name_in(&table, &symbol);
		else if (symbol.st_shndx != SHN_UNDEF)
			visit(context, name_in(&table, &symbol), &symbol, source);
	}
}

static void add_variables(struct op_variables *variables, struct op_symbol_source source)
{
	if (source.names)
		OP_EACH (variable, source.names->variables)
			OP_PUSH(variables->entries,
				{ variable->start, variable->end,
				  (const char *)source.names->text.at + variable->name, OP_NAMED });
	for (struct scan scan = { .file = source.file }; next_symbol(&scan);) {
		const GElf_Sym *symbol = &scan.symbol;

		if (GELF_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_size &&
		    symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS && *name_of(&scan))
			OP_PUSH(variables->entries,
				{ symbol->st_value, symbol->st_value + symbol->st_size,
				  name_of(&scan), OP_NAMED });
	}
}

static void read_data_layout(struct op_variables *variables, const struct op_elf_file *code)
{
	bool has_bias = false;
	GElf_Phdr segment;

	*variables = (struct op_variables){ .loaded.start = UINT64_MAX, .has_one_bias = true };
	for (int i = 0; gelf_getphdr(code->elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD)
			continue;
		variables->loaded.start = OP_MIN(variables->loaded.start, segment.p_vaddr);
		variables->loaded.end =
			OP_MAX(variables->loaded.end, segment.p_vaddr + segment.p_memsz);
		if (!(segment.p_flags & PF_X))
			continue;
		variables->has_one_bias &=
			!has_bias || variables->bias == segment.p_vaddr - segment.p_offset;
		variables->bias = segment.p_vaddr - segment.p_offset;
		has_bias = true;
	}
	/* It is not known which code segment an offset was measured from. */
	if (!variables->has_one_bias)
		variables->loaded = (struct op_range){ 0, UINT64_MAX };
}

void op_variables_load(struct op_variables *variables, struct op_symbol_source own,
		       struct op_symbol_source extra)
{
	if (own.names)
		*variables = (struct op_variables){
			.loaded = { own.names->loaded_start, own.names->loaded_end },
			.bias = own.names->data_bias,
			.has_one_bias = own.names->has_data_bias,
		};
	else
		read_data_layout(variables, own.file);
	variables->is_loaded = true;
	if (!variables->has_one_bias)
		return;
	add_variables(variables, own);
	add_variables(variables, extra);
	OP_SORT_BY_KEY(variables->entries);
}

struct op_symbol op_variables_find(const struct op_variables *variables, uint64_t offset,
				   bool *is_inside)
{
	uint64_t elf_vaddr = offset + variables->bias;
	size_t count = OP_COUNT_UP_TO(variables->entries, elf_vaddr);

	*is_inside = elf_vaddr >= variables->loaded.start && elf_vaddr < variables->loaded.end;
	return count && elf_vaddr < variables->entries.at[count - 1].end
		       ? variables->entries.at[count - 1]
		       : (struct op_symbol){ .unnamed = OP_UNNAMED_NO_SYMBOL };
}

/*
 * Tells whether a dynamic symbol is of an old version, which is kept for programs that were linked
 * long ago. The C library's cfree is such an alias of free.
 */
static bool is_outdated(const struct scan *scan)
{
	struct op_cursor version = op_cursor_from(scan->table.versions, 2 * (scan->next - 1));

	return op_take_uint(&version, 2) & VERSION_IS_HIDDEN;
}

static void add_if_code(struct op_symbols *symbols, const struct scan *scan,
			const struct op_ranges *code_sections)
{
	const GElf_Sym *symbol = &scan->symbol;
	unsigned type = GELF_ST_TYPE(symbol->st_info), binding = GELF_ST_BIND(symbol->st_info);

	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    symbol->st_shndx >= code_sections->len)
		return;
	const struct op_range *section = &code_sections->at[symbol->st_shndx];
	const char *name = name_of(scan);
	const char *source = binding == STB_LOCAL ? scan->source : NULL;

	binding = is_outdated(scan) ? STB_LOCAL : binding;
	/* arm64 marks runs of code and data with $x and $d. */
	if (symbol->st_value < section->start || symbol->st_value >= section->end ||
	    !symbol->st_name ||
	    (type == STT_NOTYPE && (!*name || *name == '$' || op_starts_with(name, ".L"))))
		return;
	OP_PUSH(symbols->entries,
		{ .start = symbol->st_value,
		  .end = symbol->st_size && symbol->st_size < section->end - symbol->st_value
				 ? symbol->st_value + symbol->st_size
				 : section->end,
		  .name = name,
		  .source = source,
		  .is_sized = symbol->st_size,
		  .rank = (symbol->st_size ? OP_RANK_SIZED : 0) |
			  (binding != STB_WEAK ? OP_RANK_NOT_WEAK : 0) |
			  (binding == STB_GLOBAL ? OP_RANK_GLOBAL : 0) |
			  (type != STT_NOTYPE ? OP_RANK_FUNCTION : 0) });
}

/* Returns whether the file has a full symbol table. */
static bool add_file(struct op_symbols *symbols, const struct op_elf_file *file)
{
	OP_AUTO_FREE struct op_ranges code_sections = { 0 };
	bool has_full_table = op_elf_has_contents(file, ".symtab");
	struct op_section section = { 0 };

	OP_PUSH(code_sections, { 0 });
	while (op_elf_next_section(file, &section))
		OP_PUSH(code_sections, { section.header.sh_addr,
					 section.header.sh_flags & SHF_EXECINSTR
						 ? section.header.sh_addr + section.header.sh_size
						 : 0 });
	for (struct scan scan = { .file = file }; next_symbol(&scan);)
		add_if_code(symbols, &scan, &code_sections);
	return has_full_table;
}

static void add_go_functions(struct op_symbols *symbols)
{
	const struct op_elf_file *code = symbols->code;
	struct op_go_function function;
	struct op_go_table table;
	bool is_go = false;

	for (struct op_section section = { 0 }; op_elf_next_section(code, &section);)
		is_go |= op_is_go_section(section.name);
	if (!is_go || !op_go_table_find(code->bytes, &code->layout, &table))
		return;
	for (uint64_t i = 0; i < table.count; i++) {
		if (!op_go_function_at(&table, i, &function))
			continue;
		/* The table has no sizes, and C code may lie between two Go functions. */
		uint64_t end = function.start;

		for (int64_t size;
		     end < function.end && op_go_frame_size(&table, &function, end, &size, &end);)
			;
		OP_PUSH(symbols->entries,
			{ function.start, OP_MIN(end, function.end), function.name,
			  .rank = OP_RANK_SIZED, .is_sized = true });
	}
}

/* NASM gives a function no size, and lists a label inside it as FUNCTION.LABEL. */
static bool is_label_in(const struct op_symbol_entry *entry, const struct op_symbol_entry *before)
{
	return entry->rank == OP_RANK_NOT_WEAK && !before->is_sized && entry->start < before->end &&
	       op_starts_with(entry->name, before->name) &&
	       entry->name[strlen(before->name)] == '.';
}

/* Drops aliases, and labels inside functions. */
static void settle(struct op_symbols *symbols)
{
	struct op_symbol_entry *entries = symbols->entries.at;
	size_t kept = 0;

	OP_SORT_BY_KEY(symbols->entries);
	OP_EACH (entry, symbols->entries) {
		if (entry + 1 < entries + symbols->entries.len && entry[1].start == entry->start) {
			int order = op_compare_aliases(entry, entry + 1);

			/* The best so far moves along. Two tables may list the same symbol. */
			if (order < 0 || (!order && entry->source))
				entry[1] = *entry;
			continue;
		}
		uint32_t outer = (uint32_t)kept;

		while (outer &&
		       (!entries[outer - 1].is_sized || entries[outer - 1].end <= entry->start))
			outer = entries[outer - 1].enclosing;
		if ((outer && !entry->is_sized) || (kept && is_label_in(entry, &entries[kept - 1])))
			continue;
		if (kept && !entries[kept - 1].is_sized)
			entries[kept - 1].end = OP_MIN(entries[kept - 1].end, entry->start);
		entry->enclosing = outer;
		entries[kept++] = *entry;
	}
	symbols->entries.len = kept;
}

/*
 * Adds the functions of an index, and returns whether it was made from a full symbol table. The
 * binary's own index also gives the stubs and the unwind bounds.
 */
static bool add_index(struct op_symbols *symbols, const struct op_names *names, bool is_own)
{
	uint64_t start;

	OP_EACH (range, names->ranges) {
		if (!op_elf_offset_to_vaddr(&names->layout, range->offset, &start))
			continue;
		start -= range->lead;
		struct op_symbol_entry entry = { start, start + range->function_size,
						 (const char *)names->text.at + range->name,
						 .rank = range->flags & OP_RANGE_RANK,
						 .is_sized = range->flags & OP_RANK_SIZED };

		entry.source = op_names_source_of(names, start);
		if (!(range->flags & OP_RANGE_STUB) && range->flags & OP_RANGE_SYMBOL)
			OP_PUSH(symbols->entries, entry);
		else if (is_own && range->flags & OP_RANGE_STUB)
			OP_PUSH(symbols->stubs, entry);
		else if (is_own)
			OP_PUSH(symbols->frames, { entry.start, entry.end });
	}
	if (is_own) {
		OP_EACH (stub, names->indirect_stubs)
			OP_PUSH(symbols->indirect_stubs, *stub);
		OP_SORT_BY_KEY(symbols->frames);
		symbols->has_frames = true;
	}
	return names->clues.has_symbol_table;
}

void op_symbols_load(struct op_symbols *symbols, struct op_symbol_source own,
		     struct op_symbol_source extra)
{
	symbols->code = own.file;
	bool has_full_table =
		own.names ? add_index(symbols, own.names, true) : add_file(symbols, own.file);

	if (extra.names)
		has_full_table |= add_index(symbols, extra.names, false);
	if (extra.file)
		has_full_table |= add_file(symbols, extra.file);
	if (own.file && !has_full_table)
		add_go_functions(symbols);
	settle(symbols);
	if (own.file)
		op_symbols_add_stubs(symbols);
	op_symbols_name_indirect_stubs(symbols);
}

static const struct op_ranges *frames_of(struct op_symbols *symbols)
{
	if (!symbols->has_frames)
		op_eh_frame_ranges(symbols->code, &symbols->frames);
	symbols->has_frames = true;
	return &symbols->frames;
}

/* A symbol with no size ends with its own unwind information, or where the next begins. */
static uint64_t end_of_unsized(struct op_symbols *symbols, const struct op_symbol_entry *entry)
{
	const struct op_ranges *frames = frames_of(symbols);
	size_t count = OP_COUNT_UP_TO(*frames, entry->start);

	if (count && entry->start < frames->at[count - 1].end)
		return OP_MIN(entry->end, frames->at[count - 1].end);
	return count < frames->len ? OP_MIN(entry->end, frames->at[count].start) : entry->end;
}

struct op_symbol op_symbols_classify(struct op_symbols *symbols, uint64_t elf_vaddr,
				     struct op_range *alike, uint8_t *flags)
{
	*flags = OP_RANGE_SYMBOL | OP_RANGE_STUB;
	*alike = (struct op_range){ 0, UINT64_MAX };
	size_t stubs = OP_COUNT_AND_NARROW(symbols->stubs, elf_vaddr, alike);
	const struct op_symbol_entry *stub = stubs ? &symbols->stubs.at[stubs - 1] : NULL;

	if (stub && op_is_before(elf_vaddr, stub->end, alike))
		return (struct op_symbol){ stub->start, stub->end, stub->name, OP_NAMED };
	for (size_t number = OP_COUNT_AND_NARROW(symbols->entries, elf_vaddr, alike); number;) {
		struct op_symbol_entry *entry = &symbols->entries.at[number - 1];

		if (!entry->is_sized) {
			entry->end = end_of_unsized(symbols, entry);
			entry->is_sized = true;
		}
		*flags = OP_RANGE_SYMBOL | entry->rank;
		if (op_is_before(elf_vaddr, entry->end, alike))
			return (struct op_symbol){ entry->start, entry->end,
						   *entry->name ? entry->name : NULL,
						   *entry->name ? OP_NAMED : OP_UNNAMED_STRIPPED };
		number = entry->enclosing;
	}
	*flags = 0;
	const struct op_ranges *frames = frames_of(symbols);
	size_t count = OP_COUNT_AND_NARROW(*frames, elf_vaddr, alike);

	/* One entry may cover several functions or stubs. The named ones are no part of this. */
	if (count && op_is_before(elf_vaddr, frames->at[count - 1].end, alike))
		return (struct op_symbol){ alike->start, alike->end, NULL, OP_UNNAMED_STRIPPED };
	return (struct op_symbol){ .unnamed = OP_UNNAMED_NO_SYMBOL };
}

struct op_symbol op_symbols_find(struct op_symbols *symbols, uint64_t elf_vaddr,
				 struct op_range *alike)
{
	uint8_t flags;

	return op_symbols_classify(symbols, elf_vaddr, alike, &flags);
}

void op_symbols_deinit(struct op_symbols *symbols)
{
	free(symbols->indirect_stubs.at);
	free(symbols->entries.at);
	free(symbols->stubs.at);
	free(symbols->frames.at);
	op_strings_deinit(&symbols->made_names);
}
