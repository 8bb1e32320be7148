#include "libimage/image.h"

#include "libdb/images/kept.h"
#include "libdb/keeper.h"
#include "libimage/dwarf.h"
#include "libimage/file/find.h"
#include "libimage/indexed.h"
#include "libimage/jit_log.h"
#include "libimage/spelling.h"
#include "libutil/file.h"

#include <errno.h>

struct listed {
	uint64_t start, end;
	const char *name;
};

struct op_image {
	struct op_image_info info;
	struct op_search *search;
	bool has_opened, has_symbols, has_looked_for_dwarf, has_looked_for_vmlinux;
	char *problem;

	struct op_elf_file *code; /* for the kernel, a vmlinux if there is one */
	struct op_elf_file *symbol_file, *dwarf_file;
	uint64_t kernel_text; /* the vmlinux's address for offset 0 */
	/* The binary's names index, and that of the same build before it was stripped. */
	struct op_names names, fuller_names;
	bool has_index, has_fuller_index, has_looked_for_code;
	struct op_debug_clues clues; /* They are valid once `has_symbols` is set. */
	struct op_symbols symbols;
	struct op_variables variables;
	struct op_dwarf *dwarf;
	bool has_languages, has_aliases;
	unsigned languages;	       /* See spelling.h. */
	OP_VEC(struct listed) aliases; /* Every function symbol, sorted by address. */

	struct op_buffer list_text;
	OP_VEC(struct listed) list;
	struct op_jit_log jit;
};

struct op_image *op_image_open(const struct op_image_info *info, struct op_search *search)
{
	struct op_image *image = OP_NEW(struct op_image);

	image->info = *info;
	image->search = search;
	return image;
}

void op_image_update(struct op_image *image, const struct op_image_info *info)
{
	if (!image->code && strcmp(image->info.debug_path, info->debug_path) != 0)
		image->has_looked_for_vmlinux = image->has_looked_for_dwarf = false;
	image->info.debug_path = info->debug_path;
	image->info.modified_wall_ns = info->modified_wall_ns;
}

void op_image_close(struct op_image *image)
{
	if (!image)
		return;
	op_dwarf_close(image->dwarf);
	op_symbols_deinit(&image->symbols);
	op_names_deinit(&image->names);
	op_names_deinit(&image->fuller_names);
	op_elf_file_close(image->dwarf_file);
	op_elf_file_close(image->symbol_file);
	op_elf_file_close(image->code);
	op_jit_log_deinit(&image->jit);
	free(image->list_text.at);
	free(image->list.at);
	free(image->aliases.at);
	free(image->variables.entries.at);
	free(image->problem);
	free(image);
}

/* Says why the session's files give no names. `errnum` tells how reading the index failed. */
static void note_no_file(struct op_image *image, int errnum)
{
	int dir = image->search->images_dir;
	OP_AUTO_CLOSE int fd = op_open_regular(dir, image->info.kept, O_NOFOLLOW);
	bool is_closed = errnum == EACCES || (fd < 0 && errno == EACCES);

	image->problem = op_strdup(
		*image->info.problem		       ? image->info.problem
		: image->info.kind == OP_IMAGE_DAMAGED ? "its entry in the session is damaged"
		: fd >= 0			       ? "the session's copy of it is damaged"
		: is_closed
			? "you may not read the original, so you may not read the session's copy"
		: errnum == EBADMSG ? "the session's index of its names is damaged"
		: op_kept_exists(dir, image->info.kept, OP_DROPPED_SUFFIX)
			? "its names were removed, because " OP_OVER_FAIR_SHARE
			: "the session's copy of it is missing");
}

static void parse_list(struct op_image *image)
{
	char *rest = op_buffer_text(&image->list_text);

	/* Few lines are under 16 bytes. Without room, the kernel's list would be copied as it
	 * grows. */
	OP_RESERVE(image->list, image->list_text.len / 16);
	for (char *line; (line = op_next_line(&rest));) {
		uint64_t start = op_take_hex(&line), size = op_take_hex(&line);

		if (*line && (!image->list.len || start >= image->list.at[image->list.len - 1].end))
			OP_PUSH(image->list, { start, start + size, line });
	}
}

static void find_vmlinux(struct op_image *image)
{
	if (image->info.kind != OP_IMAGE_KERNEL || image->has_looked_for_vmlinux)
		return;
	image->has_looked_for_vmlinux = true;
	image->code = op_find_vmlinux(&image->info, image->search);
	if (image->code && !op_elf_symbol_value(image->code, "_text", &image->kernel_text)) {
		op_elf_file_close(image->code);
		image->code = NULL;
	}
}

static void open_jit(struct op_image *image)
{
	OP_AUTO_FREE struct op_buffer bytes = { 0 };

	bool is_whole;
	struct op_error *err =
		op_kept_read_log(image->search->images_dir, image->info.kept, &bytes, &is_whole);

	op_jit_log_parse(&image->jit, op_buffer_cursor(&bytes));
	image->jit.is_cut = !is_whole;
	if (err &&
	    (err->errnum == EACCES ||
	     op_kept_exists(image->search->images_dir, image->info.kept, OP_DROPPED_SUFFIX) ||
	     (err->errnum == ENOENT && *image->info.problem)))
		note_no_file(image, 0);
	if (err && err->errnum == EBADMSG)
		op_note(image->search->notes,
			"warning: the session's copy of the JIT map of %s is damaged, so later "
			"samples are unnamed",
			image->info.path);
	op_error_free(err);
	if (image->jit.damaged)
		op_note(image->search->notes,
			"warning: %" PRIu64 " entries in the JIT map of %s could not be read",
			image->jit.damaged, image->info.path);
}

/*
 * Returns the file that holds the code, or NULL. Names alone do not need it if there is an index.
 */
static struct op_elf_file *code_of(struct op_image *image)
{
	if (image->info.kind == OP_IMAGE_ELF && !image->has_looked_for_code)
		image->code = op_find_code(&image->info, image->search);
	image->has_looked_for_code = true;
	find_vmlinux(image);
	return image->code;
}

static void open_elf(struct op_image *image)
{
	struct op_error *err =
		op_names_read(image->search->images_dir, image->info.kept, &image->names);
	int errnum = err ? err->errnum : 0;

	image->has_index = !op_failed(err);
	if (errnum == EBADMSG)
		op_note(image->search->notes,
			"warning: the session's index of the names of %s is damaged, and is not "
			"used",
			image->info.path);
	if (!image->has_index && !code_of(image))
		note_no_file(image, errnum);
}

static void open_files(struct op_image *image)
{
	if (image->has_opened)
		return;
	image->has_opened = true;
	if (image->info.kind == OP_IMAGE_JIT) {
		open_jit(image);
		return;
	}
	if (image->info.kind == OP_IMAGE_ELF) {
		open_elf(image);
		return;
	}
	if (!op_failed(op_kept_read_symbols(image->search->images_dir, image->info.kept,
					    &image->list_text)))
		parse_list(image);
	else
		find_vmlinux(image);
	if (!image->code && !image->list.len)
		note_no_file(image, 0);
}

/* Returns the segments of an open image, or NULL if it has neither an index nor an ELF file. */
static const struct op_elf *layout_of(const struct op_image *image)
{
	return image->has_index ? &image->names.layout : image->code ? &image->code->layout : NULL;
}

const char *op_image_problem(struct op_image *image)
{
	open_files(image);
	return image->problem;
}

const char *op_image_map_problem(struct op_image *image)
{
	open_files(image);
	if (*image->info.problem)
		return image->info.problem;
	return image->jit.is_cut
		       ? "the end of its map was not kept, for lack of room or because of "
			 "damage; the daemon's log says if its owner was over a fair share"
		       : NULL;
}

const char *op_image_code_problem(struct op_image *image)
{
	if (op_image_problem(image) || image->info.kind != OP_IMAGE_ELF || code_of(image))
		return image->problem;
	return image->names.layout.build_id.size
		       ? "the session has only its names, and neither a copy nor the original "
			 "exists; set DEBUGINFOD_URLS to a debuginfod server that has this build, "
			 "or "
			 "give a directory that holds it with --image-path"
		       : "the session has only its names, and neither a copy nor the original "
			 "exists; it has no build ID for debuginfod to look up, so give a "
			 "directory "
			 "that holds this build with --image-path";
}

static struct op_symbol_source own_source(const struct op_image *image)
{
	return image->has_index ? (struct op_symbol_source){ .names = &image->names }
				: (struct op_symbol_source){ .file = image->code };
}

static struct op_symbol_source extra_source(const struct op_image *image)
{
	return (struct op_symbol_source){ image->symbol_file,
					  image->has_fuller_index ? &image->fuller_names : NULL };
}

static struct op_elf_file *find_debug_file(struct op_image *image, const char *section)
{
	return op_find_debug(&image->info, image->search, &layout_of(image)->build_id,
			     &image->clues, section);
}

/* Whether the index is all that there is to the symbols, so that it can be searched as it is. */
static bool is_index_enough(const struct op_image *image)
{
	return image->has_index && !image->symbol_file && !image->has_fuller_index;
}

/* The image must have a layout. */
static void load_symbols(struct op_image *image)
{
	if (image->has_symbols)
		return;
	image->has_symbols = true;
	image->clues = image->has_index ? image->names.clues : op_debug_clues_of(image->code);
	if (!image->clues.has_symbol_table) {
		image->has_fuller_index =
			op_find_fuller_index(&image->info, image->search, &image->fuller_names);
		if (!image->has_fuller_index)
			image->symbol_file = find_debug_file(image, ".symtab");
		if (!image->has_fuller_index && !image->symbol_file && !image->has_index)
			image->symbol_file = op_elf_mini_debug_info(image->code);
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
	OP_AUTO_CLOSE int fd =
		!op_image_problem(image) && layout_of(image) && layout_of(image)->build_id.size
			? op_debuginfod_fetch(image->search, &layout_of(image)->build_id, false,
					      image->info.path)
			: -1;

	return fd >= 0;
}

struct op_error *op_image_encode_names(struct op_image *image, struct op_buffer *out)
{
	OP_AUTO(op_names_deinit) struct op_names names = { 0 };

	if (op_image_problem(image) || image->info.kind != OP_IMAGE_ELF)
		return op_fail("%s", image->problem ? image->problem : "it is no ELF file");
	load_symbols(image);
	if (is_index_enough(image))
		return op_names_encode(&image->names, out);
	names.layout = *layout_of(image);
	names.clues = image->clues;
	names.clues.has_symbol_table |=
		image->has_fuller_index || (image->symbol_file && image->symbol_file->fd >= 0);
	op_names_fill(&names, &image->symbols, variables_of(image));
	return op_names_encode(&names, out);
}

struct op_symbol op_image_variable(struct op_image *image, uint64_t offset, bool *is_inside)
{
	open_files(image);
	*is_inside = true;
	if (!layout_of(image))
		return (struct op_symbol){ .unnamed = OP_UNNAMED_NO_FILE };
	return op_variables_find(variables_of(image), offset, is_inside);
}

uint64_t op_image_data_address(const struct op_image *image, uint64_t offset)
{
	return offset + image->variables.bias;
}

void op_image_each_function(struct op_image *image, op_function_visitor *visit, void *context)
{
	open_files(image);
	if (!code_of(image))
		return;
	load_symbols(image);
	op_elf_each_function(image->code, visit, context);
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
	if (!image->has_aliases && image->info.kind == OP_IMAGE_ELF) {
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
	open_files(image);
	if (image->info.kind != OP_IMAGE_ELF || !layout_of(image))
		return false;
	load_symbols(image);
	return true;
}

static unsigned languages_of(struct op_image *image)
{
	if (image->has_languages || !has_elf_symbols(image))
		return image->languages;
	image->has_languages = true;
	OP_EACH (range, image->names.ranges)
		image->languages |=
			op_language_shown_by((const char *)image->names.text.at + range->name);
	OP_EACH (entry, image->symbols.entries)
		image->languages |= op_language_shown_by(entry->name);
	return image->languages;
}

char *op_image_spell(struct op_image *image, const char *name, enum op_demangle how)
{
	char *demangled = op_demangle(name, how);

	if (how == OP_DEMANGLE_NONE || image->info.kind != OP_IMAGE_ELF)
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
	return is_index_enough(image) ? op_names_source_of(&image->names, start)
				      : op_symbols_source_of(&image->symbols, start);
}

uint64_t op_image_address(struct op_image *image, struct op_place place)
{
	uint64_t elf_vaddr;

	open_files(image);
	if (image->info.kind == OP_IMAGE_JIT)
		return op_jit_address(place);
	if (image->info.kind != OP_IMAGE_ELF || !layout_of(image))
		return place.offset;
	return op_elf_offset_to_vaddr(layout_of(image), place.offset, &elf_vaddr) ? elf_vaddr : 0;
}

/* Gives `alike` in the file's own addresses. */
static struct op_symbol find_symbol(struct op_image *image, uint64_t address,
				    struct op_range *alike)
{
	*alike = (struct op_range){ 0, UINT64_MAX };
	open_files(image);
	if (layout_of(image) && !image->list.len) {
		load_symbols(image);
		if (is_index_enough(image))
			return op_names_find(&image->names, address, alike);
		struct op_symbol symbol =
			op_symbols_find(&image->symbols, address + image->kernel_text, alike);

		if (symbol.start < symbol.end) {
			symbol.start -= image->kernel_text;
			symbol.end -= image->kernel_text;
		}
		return symbol;
	}
	size_t count = OP_COUNT_AND_NARROW(image->list, address, alike);

	if (count && op_is_before(address, image->list.at[count - 1].end, alike))
		return (struct op_symbol){ image->list.at[count - 1].start,
					   image->list.at[count - 1].end,
					   image->list.at[count - 1].name, OP_NAMED };
	return (struct op_symbol){ .unnamed = image->problem ? OP_UNNAMED_NO_FILE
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

	if (image->info.kind == OP_IMAGE_UNNAMED && !strcmp(image->info.path, OP_UNMAPPED_PATH))
		return (struct op_symbol){ .unnamed = OP_UNNAMED_UNMAPPED };
	if (image->info.kind != OP_IMAGE_JIT || image->problem)
		return op_image_symbol_at(image, address);

	const struct op_jit_function *function = op_jit_log_find(&image->jit, place, &why);

	return function ? (struct op_symbol){ function->start, function->end, function->name,
					      OP_NAMED }
			: (struct op_symbol){ .unnamed = why };
}

struct op_symbol op_image_symbol_around(struct op_image *image, struct op_place place,
					struct op_range *alike)
{
	uint32_t kind = image->info.kind;
	struct op_range found;

	*alike = (struct op_range){ place.offset, place.offset + 1 };
	if (kind != OP_IMAGE_ELF && kind != OP_IMAGE_KERNEL && kind != OP_IMAGE_MODULE)
		return op_image_symbol(image, place);
	uint64_t address = op_image_address(image, place);
	struct op_symbol symbol = find_symbol(image, address, &found);
	uint64_t own = address + (image->list.len ? 0 : image->kernel_text);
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
	open_files(image);
	find_vmlinux(image);
	if (!layout_of(image))
		return NULL;
	if (image->info.kind == OP_IMAGE_ELF)
		load_symbols(image);
	else
		image->clues = op_debug_clues_of(image->code);
	const struct op_elf_file *file = has_dwarf(image->symbol_file) ? image->symbol_file
					 : has_dwarf(code_of(image))   ? image->code
								       : NULL;

	/* A search for symbols that found nothing would find no more now. */
	if (!file &&
	    (image->symbol_file || image->has_fuller_index || image->clues.has_symbol_table))
		file = image->dwarf_file = find_debug_file(image, ".debug_info");
	image->dwarf = file ? op_dwarf_open(file, &image->info, image->search) : NULL;
	return image->dwarf;
}

static const struct op_jit_function *jit_function(struct op_image *image, struct op_place place)
{
	enum op_unnamed why;

	open_files(image);
	return op_jit_log_find(&image->jit, place, &why);
}

bool op_image_has_lines(struct op_image *image)
{
	return dwarf_of(image) || image->jit.dumps.len > 1 ||
	       (image->jit.dumps.len && image->jit.dumps.at->len);
}

struct op_location op_image_location(struct op_image *image, struct op_place near, uint64_t address)
{
	const struct op_jit_function *function = jit_function(image, near);

	if (function)
		return op_jit_location(function, address);
	return dwarf_of(image) ? op_dwarf_location(image->dwarf, address + image->kernel_text)
			       : (struct op_location){ 0 };
}

struct op_location op_image_entry_location(struct op_image *image, struct op_place place)
{
	uint64_t start = op_image_symbol(image, place).start;

	if (jit_function(image, place) || !dwarf_of(image))
		return op_image_location(image, place, start);
	return op_dwarf_entry_location(image->dwarf, start + image->kernel_text);
}

size_t op_image_inlines(struct op_image *image, struct op_place place,
			struct op_inline chain[OP_MOST_INLINES])
{
	return dwarf_of(image)
		       ? op_dwarf_inlines(image->dwarf,
					  op_image_address(image, place) + image->kernel_text,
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

	if (function || !code_of(image))
		return (struct op_code){ function ? function->code : (struct op_cursor){ 0 },
					 image->has_index ? image->names.layout.machine
							  : image->jit.machine,
					 ".text", 0 };

	uint64_t start = symbol.start + image->kernel_text;
	struct op_cursor rest = op_elf_bytes_at(image->code, start);
	struct op_code code = { op_take_part(&rest, symbol.end - symbol.start),
				image->code->layout.machine, ".text", image->kernel_text };

	for (struct op_section section = { 0 }; op_elf_next_section(image->code, &section);)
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
	const struct op_elf_file *used[] = { code_of(image), image->symbol_file, image->dwarf_file,
					     shared };
	size_t count = 0;

	for (size_t i = 0; i < OP_LEN(used); i++)
		if (used[i] && *used[i]->path)
			files[count++] = (struct op_outside_file){
				used[i]->path, used[i]->fd,
				op_place_under_root(&image->info, used[i],
						    !i && image->info.kind == OP_IMAGE_ELF)
			};
	return count;
}
