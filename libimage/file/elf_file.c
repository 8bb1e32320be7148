#include "libimage/file/elf_file.h"

struct op_elf_file *op_elf_file_open(int fd, const char *path)
{
	if (fd < 0)
		return NULL;
	struct op_elf_file *file = OP_NEW(struct op_elf_file);

	elf_version(EV_CURRENT);
	*file = (struct op_elf_file){ .fd = fd, .path = op_strdup(path) };
	if (!op_failed(op_elf_read(fd, &file->layout)))
		file->elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
	if (file->elf)
		file->bytes.at = (const uint8_t *)elf_rawfile(file->elf, &file->bytes.left);
	if (!file->bytes.at) {
		op_elf_file_close(file);
		return NULL;
	}
	/* A file that is never loaded, such as dwz's, has its notes in sections only. */
	for (struct op_section section = { 0 };
	     !file->layout.segment_count && op_elf_next_section(file, &section);)
		if (section.header.sh_type == SHT_NOTE)
			op_build_id_from_notes(section.bytes, &file->layout.build_id);
	return file;
}

void op_elf_file_close(struct op_elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	if (file->fd < 0)
		free((void *)file->bytes.at);
	op_close_at(&file->fd);
	free(file->path);
	free(file);
}

bool op_elf_next_section(const struct op_elf_file *file, struct op_section *section)
{
	size_t names = 0;

	elf_getshdrstrndx(file->elf, &names);
	section->handle = elf_nextscn(file->elf, section->handle);
	if (!section->handle || !gelf_getshdr(section->handle, &section->header))
		return false;
	struct op_cursor rest = op_cursor_from(file->bytes, section->header.sh_offset);
	const char *name = elf_strptr(file->elf, names, section->header.sh_name);

	section->name = name ? name : "";
	section->bytes = op_take_part(
		&rest, section->header.sh_type == SHT_NOBITS ? 0 : section->header.sh_size);
	return true;
}

bool op_elf_find_section(const struct op_elf_file *file, const char *name,
			 struct op_section *section)
{
	for (*section = (struct op_section){ 0 }; op_elf_next_section(file, section);)
		if (!strcmp(section->name, name))
			return true;
	*section = (struct op_section){ 0 };
	return false;
}

bool op_elf_has_contents(const struct op_elf_file *file, const char *name)
{
	struct op_section section;

	return file && op_elf_find_section(file, name, &section) && section.bytes.left;
}

struct op_cursor op_elf_bytes_at(const struct op_elf_file *file, uint64_t elf_vaddr)
{
	uint64_t offset;

	return op_cursor_from(file->bytes, op_elf_vaddr_to_offset(&file->layout, elf_vaddr, &offset)
						   ? offset
						   : UINT64_MAX);
}
