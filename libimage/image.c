#include "libimage/image.h"

#include "libimage/dwarf.h"
#include "libimage/file/find.h"
#include "libimage/image_files.h"
#include "libimage/spelling.h"

struct op_image {
	struct op_image_files files;
	bool has_symbols, has_looked_for_dwarf, has_languages, has_aliases;

	struct op_elf_file *symbol_file, *dwarf_file; /* Separate debug files. */
	struct op_names fuller_names; /* The index of the same build before it was stripped. */
	bool has_fuller_index;
	struct op_debug_clues clues; /* They are valid once `has_symbols` is set. */
	struct op_symbols symbols;
	struct op_variables variables;
	struct op_dwarf *dwarf;
	unsigned languages;			 /* See spelling.h. */
	OP_VEC(struct op_listed_symbol) aliases; /* Every function symbol, sorted by address. */
};

struct op_image *op_image_open(const struct op_image_info *info, struct op_search *search)
{
	struct op_image *image = OP_NEW(struct op_image);

	image->files.info = *info;
	image->files.search = search;
	return image;
}

void op_image_update(struct op_image *image, const struct op_image_info *info)
{
	if (!image->files.code && strcmp(image->files.info.debug_path, info->debug_path) != 0)
		image->files.has_looked_for_vmlinux = image->has_looked_for_dwarf = false;
	image->files.info.debug_path = info->debug_path;
	image->files.info.modified_wall_ns = info->modified_wall_ns;
}

void op_image_close(struct op_image *image)
{
	if (!image)
		return;
	op_dwarf_close(image->dwarf);
	op_symbols_deinit(&image->symbols);
	op_names_deinit(&image->fuller_names);
	op_elf_file_close(image->dwarf_file);
	op_elf_file_close(image->symbol_file);
	op_image_files_deinit(&image->files);
	free(image->aliases.at);
	free(image->variables.entries.at);
	free(image);
}

const char *op_image_problem(struct op_image *image)
{
	op_image_files_open(&image->files);
	return image->files.problem;
}

const char *op_image_map_problem(struct op_image *image)
{
	op_image_files_open(&image->files);
	if (*image->files.info.problem)
		return image->files.info.problem;
	return image->files.jit.is_cut
		       ? "the end of its map was not kept, for lack of room or because of "
			 "damage; the daemon's log says if its owner was over a fair share"
		       : NULL;
}

const char *op_image_code_problem(struct op_image *image)
{
	if (op_image_problem(image) || image->files.info.kind != OP_IMAGE_ELF ||
	    op_image_files_code(&image->files))
		return image->files.problem;
	return image->files.names.layout.build_id.size
		       ? "the session has only its names, and neither a copy nor the original "
			 "exists; set DEBUGINFOD_URLS to a debuginfod server that has this build, "
			 "or give a directory that holds it with --image-path"
		       : "the session has only its names, and neither a copy nor the original "
			 "exists; it has no build ID for debuginfod to look up, so give a "
			 "directory that holds this build with --image-path";
}

static struct op_symbol_source own_source(const struct op_image *image)
{
	return image->files.has_index ? (struct op_symbol_source){ .names = &image->files.names }
				      : (struct op_symbol_source){ .file = image->files.code };
}

static struct op_symbol_source extra_source(const struct op_image *image)
{
	return (struct op_symbol_source){ image->symbol_file,
					  image->has_fuller_index ? &image->fuller_names : NULL };
}

static struct op_elf_file *find_debug_file(struct op_image *image, const char *section)
{
	return op_find_debug(&image->files.info, image->files.search,
			     &op_image_files_layout(&image->files)->build_id, &image->clues,
			     section);
}

/* Whether the index is all that there is to the symbols, so that it can be searched as it is. */
static bool is_index_enough(const struct op_image *image)
{
	return image->files.has_index && !image->symbol_file && !image->has_fuller_index;
}

/* The image must have a layout. */
static void load_symbols(struct op_image *image)
{
	if (image->has_symbols)
		return;
	image->has_symbols = true;
	image->clues = image->files.has_index ? image->files.names.clues
					      : op_debug_clues_of(image->files.code);
	if (!image->clues.has_symbol_table) {
		image->has_fuller_index = op_find_fuller_index(
			&image->files.info, image->files.search, &image->fuller_names);
		if (!image->has_fuller_index)
			image->symbol_file = find_debug_file(image, ".symtab");
		if (!image->has_fuller_index && !image->symbol_file && !image->files.has_index)
			image->symbol_file = op_elf_mini_debug_info(image->files.code);
	}
	if (!is_index_enough(image))
		op_symbols_load(&image->symbols, own_source(image), extra_source(image));
}

static const struct op_variables *variables_of(struct op_image *image)
{
	load_symbols(image);
	if (!image->variables.is_loaded)
		op_variables_load(&image->variables, own_source(image), extra_source(image));
	return &image->variables;
}

bool op_image_fetch_debug(struct op_image *image)
{
	const struct op_elf *layout =
		op_image_problem(image) ? NULL : op_image_files_layout(&image->files);
	OP_AUTO_CLOSE int fd = layout && layout->build_id.size
				       ? op_debuginfod_fetch(image->files.search, &layout->build_id,
							     false, image->files.info.path)
				       : -1;

	return fd >= 0;
}

struct op_error *op_image_encode_names(struct op_image *image, struct op_buffer *out)
{
	OP_AUTO(op_names_deinit) struct op_names names = { 0 };

	if (op_image_problem(image) || image->files.info.kind != OP_IMAGE_ELF)
		return op_fail("%s",
			       image->files.problem ? image->files.problem : "it is no ELF file");
	load_symbols(image);
	if (is_index_enough(image))
		return op_names_encode(&image->files.names, out);
	names.layout = *op_image_files_layout(&image->files);
	names.clues = image->clues;
	names.clues.has_symbol_table |=
		image->has_fuller_index || (image->symbol_file && image->symbol_file->fd >= 0);
	op_names_fill(&names, &image->symbols, variables_of(image));
	return op_names_encode(&names, out);
}

struct op_symbol op_image_variable(struct op_image *image, uint64_t offset, bool *is_inside)
{
	op_image_files_open(&image->files);
	*is_inside = true;
	if (!op_image_files_layout(&image->files))
		return (struct op_symbol){ .unnamed = OP_UNNAMED_NO_FILE };
	return op_variables_find(variables_of(image), offset, is_inside);
}

uint64_t op_image_data_address(const struct op_image *image, uint64_t offset)
{
	return offset + image->variables.bias;
}

void op_image_each_function(struct op_image *image, op_function_visitor *visit, void *context)
{
	op_image_files_open(&image->files);
	if (!op_image_files_code(&image->files))
		return;
	load_symbols(image);
	op_elf_each_function(image->files.code, visit, context);
	if (image->symbol_file)
		op_elf_each_function(image->symbol_file, visit, context);
}

static void add_alias(void *context, const char *name, uint64_t elf_vaddr, bool is_indirect)
{
	struct op_image *image = context;

	(void)is_indirect;
	OP_PUSH(image->aliases, { elf_vaddr, 0, name });
}

void op_image_each_alias(struct op_image *image, uint64_t start, op_function_visitor *visit,
			 void *context)
{
	if (!image->has_aliases && image->files.info.kind == OP_IMAGE_ELF) {
		op_image_each_function(image, add_alias, image);
		OP_SORT_BY_KEY(image->aliases);
	}
	image->has_aliases = true;
	for (size_t count = OP_COUNT_UP_TO(image->aliases, start);
	     count && image->aliases.at[count - 1].start == start; count--)
		visit(context, image->aliases.at[count - 1].name, start, false);
}

static bool has_elf_symbols(struct op_image *image)
{
	op_image_files_open(&image->files);
	if (image->files.info.kind != OP_IMAGE_ELF || !op_image_files_layout(&image->files))
		return false;
	load_symbols(image);
	return true;
}

static unsigned languages_of(struct op_image *image)
{
	if (image->has_languages || !has_elf_symbols(image))
		return image->languages;
	image->has_languages = true;
	OP_EACH (range, image->files.names.ranges)
		image->languages |= op_language_shown_by((const char *)image->files.names.text.at +
							 range->name);
	OP_EACH (entry, image->symbols.entries)
		image->languages |= op_language_shown_by(entry->name);
	return image->languages;
}

char *op_image_spell(struct op_image *image, const char *name, enum op_demangle how)
{
	char *demangled = op_demangle(name, how);

	if (how == OP_DEMANGLE_NONE || image->files.info.kind != OP_IMAGE_ELF)
		return demangled;
	char *spelled = op_respell(
		demangled, op_spelling_depends_on_language(demangled) ? languages_of(image) : 0);

	if (spelled)
		free(demangled);
	return spelled ? spelled : demangled;
}

const char *op_image_source_of(struct op_image *image, uint64_t start)
{
	if (!has_elf_symbols(image))
		return NULL;
	return is_index_enough(image) ? op_names_source_of(&image->files.names, start)
				      : op_symbols_source_of(&image->symbols, start);
}

uint64_t op_image_address(struct op_image *image, struct op_place place)
{
	uint64_t elf_vaddr;

	op_image_files_open(&image->files);
	if (image->files.info.kind == OP_IMAGE_JIT)
		return op_jit_address(place);
	if (image->files.info.kind != OP_IMAGE_ELF || !op_image_files_layout(&image->files))
		return place.offset;
	return op_elf_offset_to_vaddr(op_image_files_layout(&image->files), place.offset,
				      &elf_vaddr)
		       ? elf_vaddr
		       : 0;
}

/* Gives `alike` in the file's own addresses. */
static struct op_symbol find_symbol(struct op_image *image, uint64_t address,
				    struct op_range *alike)
{
	*alike = (struct op_range){ 0, UINT64_MAX };
	op_image_files_open(&image->files);
	if (op_image_files_layout(&image->files) && !image->files.list.len) {
		load_symbols(image);
		if (is_index_enough(image))
			return op_names_find(&image->files.names, address, alike);
		struct op_symbol symbol =
			op_symbols_find(&image->symbols, address + image->files.kernel_text, alike);

		if (symbol.start < symbol.end) {
			symbol.start -= image->files.kernel_text;
			symbol.end -= image->files.kernel_text;
		}
		return symbol;
	}
	size_t count = OP_COUNT_AND_NARROW(image->files.list, address, alike);

	if (count && op_is_before(address, image->files.list.at[count - 1].end, alike))
		return (struct op_symbol){ image->files.list.at[count - 1].start,
					   image->files.list.at[count - 1].end,
					   image->files.list.at[count - 1].name, OP_NAMED };
	return (struct op_symbol){ .unnamed = image->files.problem ? OP_UNNAMED_NO_FILE
								   : OP_UNNAMED_NO_SYMBOL };
}

struct op_symbol op_image_symbol_at(struct op_image *image, uint64_t address)
{
	struct op_range unused;

	return find_symbol(image, address, &unused);
}

struct op_symbol op_image_symbol(struct op_image *image, struct op_place place)
{
	uint64_t address = op_image_address(image, place);
	enum op_unnamed why;

	if (image->files.info.kind == OP_IMAGE_UNNAMED &&
	    !strcmp(image->files.info.path, OP_UNMAPPED_PATH))
		return (struct op_symbol){ .unnamed = OP_UNNAMED_UNMAPPED };
	if (image->files.info.kind != OP_IMAGE_JIT || image->files.problem)
		return op_image_symbol_at(image, address);

	const struct op_jit_function *function = op_jit_log_find(&image->files.jit, place, &why);

	return function ? (struct op_symbol){ function->start, function->end, function->name,
					      OP_NAMED }
			: (struct op_symbol){ .unnamed = why };
}

struct op_symbol op_image_symbol_around(struct op_image *image, struct op_place place,
					struct op_range *alike)
{
	uint32_t kind = image->files.info.kind;
	struct op_range found;

	*alike = (struct op_range){ place.offset, place.offset + 1 };
	if (kind != OP_IMAGE_ELF && kind != OP_IMAGE_KERNEL && kind != OP_IMAGE_MODULE)
		return op_image_symbol(image, place);
	uint64_t address = op_image_address(image, place);
	struct op_symbol symbol = find_symbol(image, address, &found);
	uint64_t own = address + (image->files.list.len ? 0 : image->files.kernel_text);
	uint64_t before = own - found.start, after = found.end - own;

	/* Offsets and addresses keep step only within a segment. */
	if (before <= place.offset &&
	    op_image_address(image, (struct op_place){ place.offset - before, 0 }) ==
		    address - before)
		alike->start = place.offset - before;
	if (after && after <= UINT64_MAX - place.offset &&
	    op_image_address(image, (struct op_place){ place.offset + after - 1, 0 }) ==
		    address + after - 1)
		alike->end = place.offset + after;
	return symbol;
}

static bool has_dwarf(const struct op_elf_file *file)
{
	return op_elf_has_contents(file, ".debug_info") ||
	       op_elf_has_contents(file, ".zdebug_info");
}

static struct op_dwarf *dwarf_of(struct op_image *image)
{
	if (image->has_looked_for_dwarf)
		return image->dwarf;
	image->has_looked_for_dwarf = true;
	op_image_files_open(&image->files);
	if (image->files.info.kind == OP_IMAGE_KERNEL)
		op_image_files_code(&image->files);
	if (!op_image_files_layout(&image->files))
		return NULL;
	if (image->files.info.kind == OP_IMAGE_ELF)
		load_symbols(image);
	else
		image->clues = op_debug_clues_of(image->files.code);
	const struct op_elf_file *file = has_dwarf(image->symbol_file) ? image->symbol_file
					 : has_dwarf(op_image_files_code(&image->files))
						 ? image->files.code
						 : NULL;

	/* A search for symbols that found nothing would find no more now. */
	if (!file &&
	    (image->symbol_file || image->has_fuller_index || image->clues.has_symbol_table))
		file = image->dwarf_file = find_debug_file(image, ".debug_info");
	image->dwarf = file ? op_dwarf_open(file, &image->files.info, image->files.search) : NULL;
	return image->dwarf;
}

static const struct op_jit_function *jit_function(struct op_image *image, struct op_place place)
{
	enum op_unnamed why;

	op_image_files_open(&image->files);
	return op_jit_log_find(&image->files.jit, place, &why);
}

bool op_image_has_lines(struct op_image *image)
{
	return dwarf_of(image) || image->files.jit.dumps.len > 1 ||
	       (image->files.jit.dumps.len && image->files.jit.dumps.at->len);
}

struct op_location op_image_location(struct op_image *image, struct op_place near, uint64_t address)
{
	const struct op_jit_function *function = jit_function(image, near);

	if (function)
		return op_jit_location(function, address);
	return dwarf_of(image) ? op_dwarf_location(image->dwarf, address + image->files.kernel_text)
			       : (struct op_location){ 0 };
}

struct op_location op_image_entry_location(struct op_image *image, struct op_place place)
{
	uint64_t start = op_image_symbol(image, place).start;

	if (jit_function(image, place) || !dwarf_of(image))
		return op_image_location(image, place, start);
	return op_dwarf_entry_location(image->dwarf, start + image->files.kernel_text);
}

size_t op_image_inlines(struct op_image *image, struct op_place place,
			struct op_inline chain[OP_MOST_INLINES])
{
	return dwarf_of(image)
		       ? op_dwarf_inlines(image->dwarf,
					  op_image_address(image, place) + image->files.kernel_text,
					  chain)
		       : 0;
}

size_t op_image_scopes(struct op_image *image, uint64_t elf_vaddr,
		       struct op_scope scopes[OP_MOST_INLINES + 1])
{
	size_t count = dwarf_of(image) ? op_dwarf_scopes(image->dwarf, elf_vaddr, scopes) : 0;

	if (count && !scopes->name)
		scopes->name = op_image_symbol_at(image, elf_vaddr).name;
	if (count && !scopes->first_line)
		scopes->first_line =
			op_dwarf_entry_location(image->dwarf,
						op_image_symbol_at(image, elf_vaddr).start)
				.line;
	return count;
}

struct op_code op_image_code(struct op_image *image, struct op_place place)
{
	const struct op_jit_function *function = jit_function(image, place);
	struct op_symbol symbol = op_image_symbol(image, place);

	if (function || !op_image_files_code(&image->files))
		return (struct op_code){ function ? function->code : (struct op_cursor){ 0 },
					 image->files.has_index ? image->files.names.layout.machine
								: image->files.jit.machine,
					 ".text", 0 };

	uint64_t start = symbol.start + image->files.kernel_text;
	struct op_cursor rest = op_elf_bytes_at(image->files.code, start);
	struct op_code code = { op_take_part(&rest, symbol.end - symbol.start),
				image->files.code->layout.machine, ".text",
				image->files.kernel_text };

	for (struct op_section section = { 0 }; op_elf_next_section(image->files.code, &section);)
		if (section.header.sh_flags & SHF_EXECINSTR &&
		    start - section.header.sh_addr < section.header.sh_size)
			code.section = section.name;
	return code;
}

uint32_t op_image_debug_owner(struct op_image *image)
{
	return op_dwarf_outside_owner(dwarf_of(image));
}

size_t op_image_outside_files(struct op_image *image,
			      struct op_outside_file files[OP_MOST_OUTSIDE_FILES])
{
	const struct op_elf_file *shared = op_dwarf_shared_file(dwarf_of(image));
	const struct op_elf_file *used[] = { op_image_files_code(&image->files), image->symbol_file,
					     image->dwarf_file, shared };
	size_t count = 0;

	for (size_t i = 0; i < OP_LEN(used); i++)
		if (used[i] && *used[i]->path)
			files[count++] = (struct op_outside_file){
				used[i]->path, used[i]->fd,
				op_place_under_root(&image->files.info, used[i],
						    !i && image->files.info.kind == OP_IMAGE_ELF)
			};
	return count;
}
