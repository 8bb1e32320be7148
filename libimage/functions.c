#include "libimage/functions.h"

#include "libimage/disassemble.h"
#include "libimage/symbols.h"
#include "libutil/file.h"

struct hunt {
	const char *name;
	const struct op_elf *layout;
	struct op_function_sites *sites;
	struct op_symbol function; /* whose exits are being listed */
	bool is_indirect, is_mangled;
};

void op_function_sites_deinit(struct op_function_sites *sites)
{
	free(sites->entries.at);
	free(sites->exits.at);
}

/* A compiler's specialised copy is the function too. A part that it split off is not. */
static bool is_named(const char *symbol, const char *name)
{
	if (!op_starts_with(symbol, name) || strstr(symbol, ".cold") || strstr(symbol, ".part"))
		return false;
	const char *rest = symbol + strlen(name);

	return strchr("@(<", *rest) || op_starts_with(rest, "[abi:") ||
	       op_starts_with(rest, ".constprop") || op_starts_with(rest, ".isra") ||
	       op_starts_with(rest, ".lto_priv");
}

static void consider(void *context, const char *symbol, uint64_t elf_vaddr, bool is_indirect)
{
	struct hunt *hunt = context;
	OP_AUTO_FREE char *demangled =
		*symbol == '_' ? op_demangle(symbol, OP_DEMANGLE_NORMAL) : NULL;
	uint64_t offset;

	if (!is_named(symbol, hunt->name) && !(demangled && is_named(demangled, hunt->name)))
		return;
	hunt->is_indirect |= is_indirect;
	hunt->is_mangled |= op_starts_with(symbol, "_Z") || op_starts_with(symbol, "_R");
	if (is_indirect || !op_elf_vaddr_to_offset(hunt->layout, elf_vaddr, &offset))
		return;
	OP_EACH (known, hunt->sites->entries)
		if (*known == offset)
			return;
	OP_PUSH(hunt->sites->entries, offset);
}

/* A return, or a jump to the start of another function. */
static void consider_exit(void *context, const struct op_instruction *instruction)
{
	struct hunt *hunt = context;
	const char *text = instruction->text, *target = strchr(text, '<');
	uint64_t offset;

	while (op_starts_with(text, "repz ") || op_starts_with(text, "bnd "))
		text = strchr(text, ' ') + 1;
	bool jumps = op_starts_with(text, "jmp") || op_starts_with(text, "b\t");
	uint64_t to = strtoull(text + strcspn(text, " \t"), NULL, 16);
	bool leaves = jumps && target && to != hunt->function.start && !strstr(target, "+0x") &&
		      !strstr(target, ".cold");

	if ((op_starts_with(text, "ret") || leaves) &&
	    op_elf_vaddr_to_offset(hunt->layout, instruction->address, &offset))
		OP_PUSH(hunt->sites->exits, offset);
}

static void hunt_in(struct hunt *hunt, struct op_image *image, const struct op_elf_file *file)
{
	struct op_function_sites *sites = hunt->sites;

	op_image_each_function(image, consider, hunt);
	sites->may_replace_return = !hunt->is_mangled && !op_elf_has_contents(file, ".gopclntab") &&
				    !op_elf_has_contents(file, ".go.buildinfo");
	for (size_t i = 0; !sites->may_replace_return && i < sites->entries.len; i++) {
		struct op_place place = { sites->entries.at[i], 0 };

		hunt->function = op_image_symbol(image, place);
		op_disassemble(
			image, place,
			&(struct op_disassembly){ NULL, OP_DEMANGLE_NONE, consider_exit, hunt });
	}
}

struct op_error *op_find_function(const char *path, const char *name,
				  struct op_function_sites *sites)
{
	int fd = op_open_regular(AT_FDCWD, path, 0);

	if (fd < 0)
		return op_remedy(op_fail_errno("cannot read %s", path),
				 "give the path of a program or library");
	struct op_elf_file *file = op_elf_file_open(fd, path);

	if (!file)
		return op_remedy(op_fail("%s is no ELF file", path),
				 "give a compiled program or library");
	struct op_image_info info = { OP_IMAGE_ELF, path, "",
				      "",	    "",	  .build_id = file->layout.build_id };
	struct op_search search = { .images_dir = -1 };
	struct hunt hunt = { name, &file->layout, .sites = sites };

	op_failed(op_elf_identity(file->fd, &file->layout, info.identity));
	struct op_image *image = op_image_open(&info, &search);

	hunt_in(&hunt, image, file);
	op_image_close(image);
	op_search_deinit(&search);
	op_elf_file_close(file);
	if (hunt.is_indirect)
		return op_remedy(
			op_fail("%s only chooses, at load time, among versions for different CPUs",
				name),
			"give the version that runs; operf and opreport --symbols show its name");
	return sites->entries.len
		       ? NULL
		       : op_remedy(op_fail("%s has no function %s", path, name),
				   "nm -C lists those that it has; one that is always inlined "
				   "cannot be timed, and a stripped file needs its debug package");
}
