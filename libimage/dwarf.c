#include "libimage/dwarf.h"

#include "libimage/file/dwp.h"
#include "libimage/file/find.h"
#include "libutil/file.h"
#include "libutil/intern.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <unistd.h>

#define MOST_NESTING 256
#define CALL_DISCRIMINATOR 0x2136 /* DW_AT_GNU_discriminator, which older headers lack */

struct call {
	Dwarf_Die die;
	uint32_t outer; /* the number, plus one, of the inlined call that this one is in */
	uint32_t depth;
};

struct span {
	uint64_t start, end;
	uint32_t number; /* of a unit or a call */
	uint32_t depth;
	uint32_t enclosing; /* plus one */
};

struct spans {
	struct span *at;
	size_t len, cap;
};

struct unit {
	Dwarf_Die die;
	const char *directory;
	bool has_calls;
	OP_VEC(struct call) calls;
	OP_VEC(Dwarf_Die) functions;
	struct spans call_spans, function_spans;
};

struct op_dwarf {
	Dwarf *dwarf, *shared;
	struct op_elf_file *expanded, *shared_file;
	bool lacks_shared, has_looked_for_package, has_missed_split_unit;
	struct op_dwp *package;
	const struct op_elf_file *file;
	const struct op_image_info *info;
	const struct op_search *search;
	OP_VEC(struct unit) units;
	struct spans unit_spans;
	struct op_strings paths;
	struct op_map path_by_name; /* libdw's pointer to a file's name -> its whole path */
};

/* Code that the linker discarded is left at address 0, or at the very top. */
static void add_spans(struct spans *spans, Dwarf_Die *die, size_t number, uint32_t depth)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start > 1 && start < end)
			OP_PUSH(*spans, { start, end, (uint32_t)number, depth, 0 });
}

static int compare_spans(const void *first, const void *second)
{
	const struct span *a = first, *b = second;

	if (a->start != b->start)
		return OP_COMPARE(a->start, b->start);
	/* Where a linker merged copies of a function, the first unit's is the one that it kept. */
	return a->depth != b->depth ? OP_COMPARE(a->depth, b->depth)
				    : OP_COMPARE(b->number, a->number);
}

static void index_spans(struct spans *spans)
{
	OP_SORT(*spans, compare_spans);
	for (size_t i = 0; i < spans->len; i++) {
		uint32_t outer = (uint32_t)i;

		while (outer && spans->at[outer - 1].end <= spans->at[i].start)
			outer = spans->at[outer - 1].enclosing;
		spans->at[i].enclosing = outer;
	}
}

/* The deepest span that holds the address. */
static const struct span *find_span(const struct spans *spans, uint64_t elf_vaddr)
{
	const struct span *best = NULL;

	for (size_t number = OP_COUNT_UP_TO(*spans, elf_vaddr); number;
	     number = spans->at[number - 1].enclosing) {
		const struct span *span = &spans->at[number - 1];

		if (elf_vaddr < span->end && (!best || span->depth > best->depth))
			best = span;
	}
	return best;
}

/*
 * Makes an ELF file whose DWARF says nothing. Unless it is given a shared file, libdw opens the one
 * that the binary names, whatever its build ID and whoever may read it.
 */
static struct op_elf_file *make_blank_file(void)
{
	return op_elf_make(&(struct op_made_section){ ".debug_info", op_cursor_over("", 1) }, 1);
}

static void attach_shared(struct op_dwarf *self, const struct op_elf_file *file,
			  const struct op_image_info *info, struct op_search *search)
{
	const char *name;
	const void *bytes;
	ssize_t size = dwelf_dwarf_gnu_debugaltlink(self->dwarf, &name, &bytes);
	struct op_build_id id = { .size = (uint8_t)size };

	if (size <= 0)
		return;
	if (size <= OP_BUILD_ID_MAX) {
		memcpy(id.bytes, bytes, id.size);
		self->shared_file = op_find_shared_debug(info, search, file, name, &id);
	}
	if (self->shared_file)
		self->shared = dwarf_begin_elf(self->shared_file->elf, DWARF_C_READ, NULL);
	self->lacks_shared = !self->shared;
	if (self->lacks_shared) {
		op_elf_file_close(self->shared_file);
		self->shared_file = make_blank_file();
		self->shared = dwarf_begin_elf(self->shared_file ? self->shared_file->elf : NULL,
					       DWARF_C_READ, NULL);
	}
	dwarf_setalt(self->dwarf, self->shared);
	if (self->lacks_shared)
		op_note(search->notes,
			"warning: %s, a part of the debug information of %s, is missing; inlined "
			"functions are not shown",
			name, info->path);
}

struct op_dwarf *op_dwarf_open(const struct op_elf_file *file, const struct op_image_info *info,
			       struct op_search *search)
{
	struct op_dwarf *self = OP_NEW(struct op_dwarf);
	struct unit unit = { 0 };

	self->file = file;
	self->info = info;
	self->search = search;
	self->expanded = op_elf_without_zstd(file);
	self->dwarf = dwarf_begin_elf(self->expanded ? self->expanded->elf : file->elf,
				      DWARF_C_READ, NULL);
	if (self->dwarf)
		attach_shared(self, file, info, search);
	/* .debug_aranges would be quicker, but clang leaves it out. */
	for (Dwarf_CU *at = NULL;
	     self->dwarf && !dwarf_get_units(self->dwarf, at, &at, NULL, NULL, &unit.die, NULL);) {
		size_t before = self->unit_spans.len;

		if (unit.die.cu)
			add_spans(&self->unit_spans, &unit.die, self->units.len, 0);
		if (self->unit_spans.len > before)
			OP_PUSH(self->units, unit);
	}
	index_spans(&self->unit_spans);
	if (self->units.len)
		return self;
	op_note(search->notes, "warning: the debug information of %s is damaged or covers no code",
		info->path);
	op_dwarf_close(self);
	return NULL;
}

void op_dwarf_close(struct op_dwarf *self)
{
	if (!self)
		return;
	OP_EACH (unit, self->units) {
		free(unit->calls.at);
		free(unit->call_spans.at);
		free(unit->functions.at);
		free(unit->function_spans.at);
	}
	free(self->units.at);
	free(self->unit_spans.at);
	free(self->path_by_name.slots);
	op_strings_deinit(&self->paths);
	op_dwp_close(self->package);
	dwarf_end(self->dwarf);
	dwarf_end(self->shared);
	op_elf_file_close(self->expanded);
	op_elf_file_close(self->shared_file);
	free(self);
}

const struct op_elf_file *op_dwarf_shared_file(const struct op_dwarf *self)
{
	return self && !self->lacks_shared ? self->shared_file : NULL;
}

uint32_t op_dwarf_outside_owner(const struct op_dwarf *self)
{
	struct stat info;

	return self && *self->file->path && !fstat(self->file->fd, &info) ? info.st_uid : 0;
}

static struct unit *unit_at(struct op_dwarf *self, uint64_t elf_vaddr)
{
	const struct span *span = find_span(&self->unit_spans, elf_vaddr);
	struct unit *unit = span ? &self->units.at[span->number] : NULL;
	Dwarf_Attribute attribute;

	if (unit && !unit->directory)
		unit->directory =
			dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
	return unit;
}

/* Removes "./", which would make one file look like two. */
static void tidy(char *path)
{
	for (char *at; (at = strstr(path, "/./"));)
		memmove(at, at + 2, strlen(at + 2) + 1);
}

static struct op_location locate(struct op_dwarf *self, const struct unit *unit, const char *name,
				 uint64_t line)
{
	if (!name || !line)
		return (struct op_location){ 0 };
	const char *path = op_map_get(&self->path_by_name, (uintptr_t)name);

	if (!path) {
		const char *directory = unit->directory ? unit->directory : "";
		bool is_whole = *name == '/' || !*directory ||
				(*directory != '/' && op_starts_with(name, directory));
		OP_AUTO_FREE char *whole =
			op_format("%s%s%s", is_whole ? "" : directory, is_whole ? "" : "/", name);

		tidy(whole);
		path = op_strings_add(&self->paths, whole);
		op_map_put(&self->path_by_name, (uintptr_t)name, (void *)path);
	}
	return (struct op_location){ path, (uint32_t)line };
}

static struct op_location locate_row(struct op_dwarf *self, const struct unit *unit,
				     Dwarf_Line *row)
{
	int line = 0;

	if (!row || dwarf_lineno(row, &line) || line <= 0)
		return (struct op_location){ 0 };
	return locate(self, unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)line);
}

struct op_location op_dwarf_location(struct op_dwarf *self, uint64_t elf_vaddr)
{
	struct unit *unit = unit_at(self, elf_vaddr);

	return locate_row(self, unit, unit ? dwarf_getsrc_die(&unit->die, elf_vaddr) : NULL);
}

struct op_location op_dwarf_entry_location(struct op_dwarf *self, uint64_t elf_vaddr)
{
	struct unit *unit = unit_at(self, elf_vaddr);
	Dwarf_Lines *rows;
	Dwarf_Addr address;
	size_t low = 0, high;
	bool is_end;

	if (!unit || dwarf_getsrclines(&unit->die, &rows, &high))
		return (struct op_location){ 0 };
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		Dwarf_Line *row = dwarf_onesrcline(rows, middle);

		if (dwarf_lineaddr(row, &address) || dwarf_lineendsequence(row, &is_end) ||
		    address < elf_vaddr || (address == elf_vaddr && is_end))
			low = middle + 1;
		else
			high = middle;
	}
	Dwarf_Line *first = dwarf_onesrcline(rows, low);

	return !dwarf_lineaddr(first, &address) && address == elf_vaddr
		       ? locate_row(self, unit, first)
		       : op_dwarf_location(self, elf_vaddr);
}

static void collect_calls(struct unit *unit, Dwarf_Die *parent, uint32_t outer, uint32_t nesting)
{
	Dwarf_Die die;
	Dwarf_Addr base, start, end;

	if (nesting > MOST_NESTING || dwarf_child(parent, &die))
		return;
	do {
		switch (dwarf_tag(&die)) {
		case DW_TAG_inlined_subroutine:
			add_spans(&unit->call_spans, &die, unit->calls.len, nesting);
			OP_PUSH(unit->calls, { die, outer, nesting });
			collect_calls(unit, &die, (uint32_t)unit->calls.len, nesting + 1);
			break;
		/* the offsets in a discarded function could be taken for addresses */
		case DW_TAG_subprogram:
			if (dwarf_ranges(&die, 0, &base, &start, &end) <= 0) {
				collect_calls(unit, &die, 0, nesting + 1);
			} else if (start > 1) {
				add_spans(&unit->function_spans, &die, unit->functions.len,
					  nesting);
				OP_PUSH(unit->functions, die);
				collect_calls(unit, &die, 0, nesting + 1);
			}
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_namespace:
		case DW_TAG_module:
		case DW_TAG_class_type:
		case DW_TAG_structure_type:
		case DW_TAG_union_type:
		case DW_TAG_enumeration_type:
			collect_calls(unit, &die, outer, nesting + 1);
			break;
		default:
			break;
		}
	} while (!dwarf_siblingof(&die, &die));
}

/* Tells whether libdw may look for a .dwo file at `folder`/`name`. A FIFO there would block it. */
static bool may_look_at(const struct op_dwarf *self, const char *folder, const char *name)
{
	OP_AUTO_FREE char *path = *name == '/' ? op_strdup(name) : op_format("%s/%s", folder, name);
	OP_AUTO_CLOSE int fd = op_open_named_by(self->info, self->search, "", path, NULL);

	return fd >= 0 || access(path, R_OK);
}

/*
 * libdw opens a unit's .dwo file itself: beside the binary, or else in the directory of the build.
 */
static bool may_open_split_file(const struct op_dwarf *self, struct unit *unit)
{
	Dwarf_Attribute attribute;
	const char *name = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_dwo_name, &attribute));

	if (!name &&
	    !(name = dwarf_formstring(dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &attribute))))
		return true;
	OP_AUTO_FREE char *link = op_format("/proc/self/fd/%d", self->file->fd);
	OP_AUTO_FREE char *beside = op_absolute_path(link);
	const char *directory = unit->directory ? unit->directory : "";

	beside[op_base_name(beside) - beside] = '\0';
	OP_AUTO_FREE char *built_in = op_format("%s%s", *directory == '/' ? "" : beside, directory);

	return may_look_at(self, beside, name) && may_look_at(self, built_in, name);
}

/* A package lies beside the program, or beside its debug file, with ".dwp" added to the name. */
static struct op_dwp *package_of(struct op_dwarf *self)
{
	const char *paths[] = { self->info->path, self->file->path };

	for (size_t i = 0; i < OP_LEN(paths) && !self->has_looked_for_package && !self->package;
	     i++) {
		OP_AUTO_FREE char *path = op_format("%s.dwp", paths[i]);
		struct op_elf_file *file = op_elf_file_open(
			*paths[i] ? op_open_named_by(self->info, self->search, "", path, NULL) : -1,
			path);

		self->package = op_dwp_open(file, self->dwarf);
		op_elf_file_close(file);
	}
	self->has_looked_for_package = true;
	return self->package;
}

/* Returns the entry that has a unit's functions, which may be in a .dwo file or in a package. */
static Dwarf_Die full_unit(struct op_dwarf *self, struct unit *unit)
{
	Dwarf_Die split = { 0 };
	uint8_t type = 0;

	dwarf_cu_info(unit->die.cu, NULL, &type, NULL, NULL, NULL, NULL, NULL);
	if (type != DW_UT_skeleton)
		return unit->die;
	if (may_open_split_file(self, unit))
		dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	if (split.cu || op_dwp_find(package_of(self), &unit->die, &split))
		return split;
	if (!self->has_missed_split_unit)
		op_note(self->search->notes,
			"warning: the split debug information of %s is missing, so inlined "
			"functions are not shown; put its .dwo files or %s.dwp beside it",
			self->info->path, op_base_name(self->info->path));
	self->has_missed_split_unit = true;
	return unit->die;
}

static void index_calls(struct op_dwarf *self, struct unit *unit)
{
	Dwarf_Die die = full_unit(self, unit);

	unit->has_calls = true;
	collect_calls(unit, &die, 0, 1);
	index_spans(&unit->call_spans);
	index_spans(&unit->function_spans);
}

/* `file_attribute` numbers a file in the line table of whichever unit holds the attribute. */
static struct op_location location_in(struct op_dwarf *self, struct unit *unit, Dwarf_Die *die,
				      unsigned file_attribute, unsigned line_attribute)
{
	Dwarf_Attribute file, line;
	Dwarf_Word number, line_number;
	Dwarf_Files *files;
	Dwarf_Die holder;

	if (dwarf_formudata(dwarf_attr_integrate(die, file_attribute, &file), &number) ||
	    dwarf_formudata(dwarf_attr_integrate(die, line_attribute, &line), &line_number) ||
	    !dwarf_cu_die(file.cu, &holder, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    (dwarf_getsrcfiles(&holder, &files, NULL) &&
	     dwarf_getsrcfiles(&unit->die, &files, NULL)))
		return (struct op_location){ 0 };
	return locate(self, unit, dwarf_filesrc(files, number, NULL, NULL), line_number);
}

static const char *name_of(Dwarf_Die *die)
{
	static const unsigned choices[] = { DW_AT_linkage_name, DW_AT_MIPS_linkage_name,
					    DW_AT_name };
	Dwarf_Attribute attribute;
	const char *name = NULL;

	for (size_t i = 0; i < OP_LEN(choices) && !name; i++)
		name = dwarf_formstring(dwarf_attr_integrate(die, choices[i], &attribute));
	return name;
}

size_t op_dwarf_inlines(struct op_dwarf *self, uint64_t elf_vaddr,
			struct op_inline chain[OP_MOST_INLINES])
{
	struct unit *unit = self->lacks_shared ? NULL : unit_at(self, elf_vaddr);
	size_t count = 0;

	if (unit && !unit->has_calls)
		index_calls(self, unit);
	const struct span *span = unit ? find_span(&unit->call_spans, elf_vaddr) : NULL;

	for (uint32_t number = span ? span->number + 1 : 0; number && count < OP_MOST_INLINES;
	     number = unit->calls.at[number - 1].outer) {
		Dwarf_Die *die = &unit->calls.at[number - 1].die;

		chain[count] = (struct op_inline){
			name_of(die),
			location_in(self, unit, die, DW_AT_decl_file, DW_AT_decl_line),
			location_in(self, unit, die, DW_AT_call_file, DW_AT_call_line)
		};
		count += chain[count].name != NULL;
	}
	return count;
}

static uint32_t number_in(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number)
		       ? 0
		       : (uint32_t)number;
}

size_t op_dwarf_scopes(struct op_dwarf *self, uint64_t elf_vaddr,
		       struct op_scope scopes[OP_MOST_INLINES + 1])
{
	struct unit *unit = self->lacks_shared ? NULL : unit_at(self, elf_vaddr);
	Dwarf_Line *row = unit ? dwarf_getsrc_die(&unit->die, elf_vaddr) : NULL;
	struct op_scope scope = { .line = locate_row(self, unit, row).line };
	struct op_scope *first = scopes + OP_MOST_INLINES;

	if (!unit || !scope.line)
		return 0;
	if (!unit->has_calls)
		index_calls(self, unit);
	const struct span *span = find_span(&unit->call_spans, elf_vaddr);

	dwarf_linediscriminator(row, &scope.discriminator);
	for (uint32_t number = span ? span->number + 1 : 0; number;
	     number = unit->calls.at[number - 1].outer) {
		Dwarf_Die *die = &unit->calls.at[number - 1].die;

		if (first == scopes || !name_of(die))
			return 0;
		*first-- = (struct op_scope){ name_of(die), number_in(die, DW_AT_decl_line),
					      scope.line, scope.discriminator };
		scope = (struct op_scope){ .line = number_in(die, DW_AT_call_line),
					   number_in(die, CALL_DISCRIMINATOR) };
	}
	if ((span = find_span(&unit->function_spans, elf_vaddr))) {
		scope.name = name_of(&unit->functions.at[span->number]);
		scope.first_line = number_in(&unit->functions.at[span->number], DW_AT_decl_line);
	}
	size_t count = (size_t)(scopes + OP_MOST_INLINES - first) + 1;

	*first = scope;
	memmove(scopes, first, count * sizeof *scopes);
	return count;
}
