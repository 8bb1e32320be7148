#include "libimage/file/dwp.h"

#include "libutil/file.h"
#include "libutil/map.h"
#include "libutil/text.h"

#include <dwarf.h>
#include <unistd.h>

#define FIRST_MADE_SECTION 2 /* The null section and the sections' names come before it. */
#define INDEX_HEADER_BYTES 16

/* The sections that a unit needs, and their numbers in the columns of the package's index. */
static const struct {
	const char *name;
	uint32_t number; /* It is 0 for a section that all units share. */
} parts[] = {
	{ ".debug_info.dwo", 1 },	 { ".debug_abbrev.dwo", 3 },   { ".debug_line.dwo", 4 },
	{ ".debug_str_offsets.dwo", 6 }, { ".debug_rnglists.dwo", 8 }, { ".debug_str.dwo", 0 },
};

struct op_dwp {
	/* The `parts` of all units. Its section headers are changed to show one unit at a time. */
	struct op_elf_file *units;
	Elf64_Shdr whole[OP_LEN(parts)]; /* Those headers as they are for all units. */
	struct op_buffer index;		 /* A copy of .debug_cu_index. */
	/* Skeleton units like the program's, which all name `units` as their .dwo file. */
	struct op_elf_file *skeleton_file;
	Dwarf *skeletons;
	struct op_map offset_by_id; /* A unit's ID -> the offset of its entry in `skeletons`. */
};

struct op_elf_file *op_elf_make(const struct op_made_section *sections, size_t count)
{
	Elf64_Ehdr header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
					   __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB
										     : ELFDATA2MSB,
					   EV_CURRENT },
			      .e_type = ET_DYN,
			      .e_version = EV_CURRENT,
			      .e_shoff = sizeof header,
			      .e_ehsize = sizeof header,
			      .e_shentsize = sizeof(Elf64_Shdr),
			      .e_shnum = (uint16_t)(FIRST_MADE_SECTION + count),
			      .e_shstrndx = 1 };
	OP_AUTO_FREE Elf64_Shdr *headers = op_alloc(header.e_shnum, sizeof *headers);
	OP_AUTO_FREE struct op_buffer names = { 0 };
	uint64_t offset = sizeof header + header.e_shnum * sizeof *headers;

	op_put_cstring(&names, "");
	for (size_t i = 0; i < count; offset += sections[i++].bytes.left) {
		headers[FIRST_MADE_SECTION + i] =
			(Elf64_Shdr){ (uint32_t)names.len, SHT_PROGBITS, .sh_offset = offset,
				      .sh_size = sections[i].bytes.left };
		op_put_cstring(&names, sections[i].name);
	}
	headers[1] = (Elf64_Shdr){ 0, SHT_STRTAB, .sh_offset = offset, .sh_size = names.len };
	OP_AUTO_CLOSE int fd = op_memory_file(&header, sizeof header);
	bool is_written = lseek(fd, 0, SEEK_END) > 0 &&
			  op_write_all(fd, headers, header.e_shnum * sizeof *headers);

	for (size_t i = 0; i < count && is_written; i++)
		is_written = op_write_all(fd, sections[i].bytes.at, sections[i].bytes.left);
	return is_written && op_write_all(fd, names.at, names.len)
		       ? op_elf_file_open(op_take_fd(&fd), "")
		       : NULL;
}

/* Returns a section with its contents decompressed. It is empty if the file does not have it. */
static struct op_made_section plain_section(Elf *elf, const char *name)
{
	struct op_section section;
	Elf_Data *data = NULL;

	if (op_elf_find_section(&(struct op_elf_file){ .elf = elf }, name, &section) &&
	    (!(section.header.sh_flags & SHF_COMPRESSED) ||
	     elf_compress(section.handle, 0, 0) >= 0))
		data = elf_getdata(section.handle, NULL);
	return (struct op_made_section){ name, data && data->d_buf
						       ? op_cursor_over(data->d_buf, data->d_size)
						       : (struct op_cursor){ 0 } };
}

static uint64_t number_in(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) ? 0 : number;
}

/* The abbreviations of the made-up skeletons: 1 for DWARF 4, and 2 for DWARF 5. */
static void put_abbreviations(struct op_buffer *out)
{
	static const uint16_t pairs[][2] = {
		{ 1, DW_TAG_compile_unit },
		{ DW_AT_GNU_dwo_id, DW_FORM_data8 },
		{ DW_AT_GNU_ranges_base, DW_FORM_sec_offset },
		{ DW_AT_GNU_addr_base, DW_FORM_sec_offset },
		{ DW_AT_low_pc, DW_FORM_addr },
		{ DW_AT_GNU_dwo_name, DW_FORM_string },
		{ 0, 0 },
		{ 2, DW_TAG_skeleton_unit },
		{ DW_AT_addr_base, DW_FORM_sec_offset },
		{ DW_AT_low_pc, DW_FORM_addr },
		{ DW_AT_dwo_name, DW_FORM_string },
		{ 0, 0 },
	};

	for (size_t i = 0; i < OP_LEN(pairs); i++) {
		op_put_varint(out, pairs[i][0]);
		op_put_varint(out, pairs[i][1]);
		if (!i || !pairs[i - 1][0])
			op_put_varint(out, DW_CHILDREN_no);
	}
	op_put_varint(out, 0);
}

/* Appends a skeleton unit with the bases that the program's own gives to the split unit. */
static void put_skeleton(struct op_dwp *self, struct op_buffer *out, Dwarf_CU *unit)
{
	uint8_t type, address_size;
	Dwarf_Half version;
	Dwarf_Addr low_pc = 0;
	Dwarf_Die die;
	uint64_t id;

	if (dwarf_cu_info(unit, &version, &type, &die, NULL, &id, &address_size, NULL) ||
	    type != DW_UT_skeleton)
		return;
	OP_AUTO_FREE char *path = op_format("/proc/self/fd/%d", self->units->fd);
	OP_AUTO_FREE struct op_buffer header = { 0 }, entry = { 0 };
	bool is_new = version >= 5;

	dwarf_lowpc(&die, &low_pc);
	op_put_uint(&header, version, 2);
	op_put_uint(&header, is_new ? (uint64_t)address_size << 8 | DW_UT_skeleton : 0,
		    is_new ? 6 : 4);
	op_put_uint(&header, is_new ? id : address_size, is_new ? 8 : 1);
	op_put_varint(&entry, is_new ? 2 : 1);
	if (!is_new) {
		op_put_uint(&entry, id, 8);
		op_put_uint(&entry, number_in(&die, DW_AT_GNU_ranges_base), 4);
	}
	op_put_uint(&entry, number_in(&die, is_new ? DW_AT_addr_base : DW_AT_GNU_addr_base), 4);
	op_put_uint(&entry, low_pc, address_size == 4 ? 4 : 8);
	op_put_cstring(&entry, path);
	op_put_uint(out, header.len + entry.len, 4);
	op_put(out, header.at, header.len);
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the map holds an offset
	op_map_put(&self->offset_by_id, id, (void *)(uintptr_t)out->len);
	op_put(out, entry.at, entry.len);
}

static void make_skeletons(struct op_dwp *self, Dwarf *program)
{
	OP_AUTO_FREE struct op_buffer info = { 0 }, abbreviations = { 0 };

	put_abbreviations(&abbreviations);
	for (Dwarf_CU *at = NULL; !dwarf_get_units(program, at, &at, NULL, NULL, NULL, NULL);)
		put_skeleton(self, &info, at);
	const struct op_made_section sections[] = {
		{ ".debug_info", op_buffer_cursor(&info) },
		{ ".debug_abbrev", op_buffer_cursor(&abbreviations) },
		plain_section(dwarf_getelf(program), ".debug_addr"),
		plain_section(dwarf_getelf(program), ".debug_ranges"),
	};

	self->skeleton_file = op_elf_make(sections, OP_LEN(sections));
	if (self->skeleton_file)
		self->skeletons = dwarf_begin_elf(self->skeleton_file->elf, DWARF_C_READ, NULL);
}

static off_t header_offset(size_t part)
{
	return (off_t)(sizeof(Elf64_Ehdr) + (FIRST_MADE_SECTION + part) * sizeof(Elf64_Shdr));
}

struct op_dwp *op_dwp_open(const struct op_elf_file *package, Dwarf *program)
{
	struct op_made_section sections[OP_LEN(parts)];

	if (!op_elf_has_contents(package, ".debug_cu_index"))
		return NULL;
	struct op_dwp *self = OP_NEW(struct op_dwp);
	struct op_cursor index = plain_section(package->elf, ".debug_cu_index").bytes;

	op_put(&self->index, index.at, index.left);
	for (size_t i = 0; i < OP_LEN(parts); i++)
		sections[i] = plain_section(package->elf, parts[i].name);
	self->units = op_elf_make(sections, OP_LEN(sections));
	if (self->units && op_read_at(self->units->fd, self->whole, sizeof self->whole,
				      (uint64_t)header_offset(0)))
		make_skeletons(self, program);
	if (self->skeletons)
		return self;
	op_dwp_close(self);
	return NULL;
}

void op_dwp_close(struct op_dwp *self)
{
	if (!self)
		return;
	dwarf_end(self->skeletons);
	op_elf_file_close(self->skeleton_file);
	op_elf_file_close(self->units);
	free(self->offset_by_id.slots);
	free(self->index.at);
	free(self);
}

/* Returns a word of the index, or 0 past its end. */
static uint64_t word_at(const struct op_dwp *self, uint64_t offset, size_t size)
{
	struct op_cursor in = op_cursor_from(op_buffer_cursor(&self->index), offset);

	return op_take_uint(&in, size);
}

/* Returns the unit's row in the index, counted from 1, or 0. DWARF 5 defines it in 7.3.5.3. */
static uint64_t row_of(const struct op_dwp *self, uint64_t id)
{
	uint64_t slots = word_at(self, 12, 4), mask = slots - 1, slot = id & mask;

	for (uint64_t tries = 0; tries < OP_MIN(slots, self->index.len); tries++) {
		uint64_t row = word_at(self, INDEX_HEADER_BYTES + 8 * slots + 4 * slot, 4);

		if (!row || word_at(self, INDEX_HEADER_BYTES + 8 * slot, 8) == id)
			return row;
		slot = (slot + ((id >> 32 & mask) | 1)) & mask;
	}
	return 0;
}

/* Narrows the sections of `units` to one row of the index. */
static bool show_row(const struct op_dwp *self, uint64_t row)
{
	uint64_t columns = word_at(self, 4, 4), rows = word_at(self, 8, 4);
	uint64_t table = INDEX_HEADER_BYTES + 12 * word_at(self, 12, 4);
	Elf64_Shdr headers[OP_LEN(parts)];

	for (size_t i = 0; i < OP_LEN(parts); i++) {
		headers[i] = self->whole[i];
		headers[i].sh_size = parts[i].number ? 0 : headers[i].sh_size;
		for (uint64_t column = 0; column < OP_MIN(columns, 16) && parts[i].number;
		     column++) {
			uint64_t start = word_at(self, table + 4 * (row * columns + column), 4);
			uint64_t size =
				word_at(self, table + 4 * ((rows + row) * columns + column), 4);

			if (word_at(self, table + 4 * column, 4) != parts[i].number ||
			    start + size > self->whole[i].sh_size)
				continue;
			headers[i].sh_offset = self->whole[i].sh_offset + start;
			headers[i].sh_size = size;
		}
	}
	return pwrite(self->units->fd, headers, sizeof headers, header_offset(0)) == sizeof headers;
}

bool op_dwp_find(struct op_dwp *self, Dwarf_Die *skeleton, Dwarf_Die *split)
{
	Dwarf_Die made_up;
	uint64_t id;

	if (!self || dwarf_cu_info(skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL))
		return false;
	uintptr_t offset = (uintptr_t)op_map_get(&self->offset_by_id, id);
	uint64_t row = row_of(self, id);

	/* libdw reads the section headers as it opens the file, so they may change afterwards. */
	return offset && row && show_row(self, row) &&
	       dwarf_offdie(self->skeletons, offset, &made_up) &&
	       !dwarf_cu_info(made_up.cu, NULL, NULL, NULL, split, NULL, NULL, NULL) && split->cu;
}
