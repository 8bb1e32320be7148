#include "libimage/binary.h"

#include "libimage/symbols.h"
#include "libutil/file.h"

struct op_error *op_binary_open(struct op_binary *binary, const char *path,
				const struct op_notes *notes)
{
	int fd = op_open_regular(AT_FDCWD, path, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return op_remedy(op_fail_errno("cannot read %s", path),
				 "give the path of a program or library");
	OP_AUTO_FREE char *whole = *path == '/' ? op_strdup(path) : op_absolute_path(path);

	binary->file = op_elf_file_open(fd, whole);
	if (!binary->file)
		return op_remedy(
			op_fail("%s is no ELF file", path),
			"give a compiled program or library, and not a script that starts one");
	binary->info = (struct op_image_info){ OP_IMAGE_ELF,
					       binary->file->path,
					       "",
					       "",
					       "",
					       .build_id = binary->file->layout.build_id,
					       .owner_uid = status.st_uid,
					       .modified_wall_ns = op_timespec_ns(status.st_mtim) };
	binary->search = (struct op_search){ .images_dir = -1,
					     .given_file = binary->file->path,
					     .notes = notes };
	op_failed(op_elf_identity(binary->file->fd, &binary->file->layout, binary->info.identity));
	binary->image = op_image_open(&binary->info, &binary->search);
	return NULL;
}

void op_binary_close(struct op_binary *binary)
{
	OP_EACH (routine, binary->routines)
		free(routine->instructions.at);
	free(binary->routines.at);
	op_image_close(binary->image);
	op_search_deinit(&binary->search);
	op_elf_file_close(binary->file);
}

static void add_symbol(void *context, const char *name, const GElf_Sym *symbol, const char *source)
{
	struct op_binary *binary = context;
	bool is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
	unsigned type = GELF_ST_TYPE(symbol->st_info);

	if (*name)
		OP_PUSH(binary->routines,
			{ symbol->st_value, symbol->st_value + symbol->st_size, name,
			  is_local ? source : "", is_local, is_local,
			  .is_function = type == STT_FUNC || type == STT_GNU_IFUNC });
}

static int by_name(const void *first, const void *second)
{
	const struct op_routine *a = first, *b = second;
	int order = strcmp(a->name, b->name);

	return order			    ? order
	       : !a->ordinal != !b->ordinal ? OP_COMPARE(a->ordinal, b->ordinal)
					    : OP_COMPARE(a->start, b->start);
}

/* Of aliases, a global one comes last. */
static int by_address(const void *first, const void *second)
{
	const struct op_routine *a = first, *b = second;

	return a->start != b->start	    ? OP_COMPARE(a->start, b->start)
	       : !a->ordinal != !b->ordinal ? OP_COMPARE(b->ordinal, a->ordinal)
					    : strcmp(b->name, a->name);
}

struct op_error *op_binary_list_routines(struct op_binary *binary)
{
	size_t kept = 0;

	op_elf_each_symbol(binary->file, add_symbol, binary);
	OP_SORT(binary->routines, by_name);
	OP_EACH (routine, binary->routines) {
		if (routine == binary->routines.at || !routine->ordinal ||
		    strcmp(routine[-1].name, routine->name) != 0)
			continue;
		routine->ordinal = routine[-1].ordinal + 1;
		for (const struct op_routine *other = routine - routine->ordinal + 1;
		     routine->is_function && other < routine; other++)
			routine->ordinal_in_source += !strcmp(other->source, routine->source);
	}
	OP_EACH (routine, binary->routines)
		if (routine->is_function)
			binary->routines.at[kept++] = *routine;
	binary->routines.len = kept;
	OP_SORT(binary->routines, by_address);
	OP_EACH (routine, binary->routines)
		if (routine->end == routine->start)
			routine->end =
				OP_MAX(routine->start,
				       op_image_symbol_at(binary->image, routine->start).end);
	return kept ? NULL
		    : op_remedy(op_fail("%s is stripped", binary->info.path),
				"give the file as it was linked, with no -s and before strip");
}

struct op_routine *op_binary_routine_at(const struct op_binary *binary, uint64_t elf_vaddr)
{
	size_t count = OP_COUNT_UP_TO(binary->routines, elf_vaddr);

	return count && elf_vaddr < binary->routines.at[count - 1].end
		       ? &binary->routines.at[count - 1]
		       : NULL;
}

static void keep_instruction(void *context, const struct op_instruction *instruction)
{
	struct op_routine *routine = context;
	struct op_instruction kept = *instruction;

	kept.text = NULL;
	OP_PUSH(routine->instructions, kept);
}

static void disassemble_routine(struct op_routine *routine, const struct op_binary *binary)
{
	struct op_place place = { 0 };

	if (!routine->instructions.len &&
	    op_elf_vaddr_to_offset(&binary->file->layout, routine->start, &place.offset))
		op_disassemble(binary->image, place,
			       &(struct op_disassembly){ NULL, OP_DEMANGLE_NONE, keep_instruction,
							 routine });
}

const struct op_instruction *op_routine_instruction(struct op_routine *routine,
						    const struct op_binary *binary,
						    uint64_t elf_vaddr)
{
	disassemble_routine(routine, binary);
	size_t count = OP_COUNT_UP_TO(routine->instructions, elf_vaddr);

	return count && routine->instructions.at[count - 1].address == elf_vaddr
		       ? &routine->instructions.at[count - 1]
		       : NULL;
}
