#include "libimage/functions.h"

#include "libimage/disassemble.h"
#include "libimage/symbols.h"
#include "libutil/file.h"

#define MOST_FOLLOWED 6 /* functions that one may end in */

struct hunt {
	const char *name;
	const struct op_elf *layout;
	struct op_function_sites *sites;
	struct op_image *image;
	bool is_indirect;

	/* A function that ends in a jump returns from where it jumps to. These are ELF addresses.
	 */
	OP_VEC(uint64_t) bodies;
	bool has_frame, is_in_epilogue, follows_sum;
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

	const char *parameters = strchr(rest, '(');

	if (parameters && strstr(parameters, ")::") && !op_starts_with(parameters, "(anonymous"))
		return false; /* a lambda or a class inside it */
	if (*rest == '<' && strrchr(rest, '>') && op_starts_with(strrchr(rest, '>'), ">::") &&
	    !parameters)
		return false;
	return strchr("@(<", *rest) || op_starts_with(rest, "[abi:") ||
	       op_starts_with(rest, ".constprop") || op_starts_with(rest, ".isra") ||
	       op_starts_with(rest, ".lto_priv");
}

/* A template's name comes after its return type. */
static bool is_demangled_as(const char *demangled, const char *name)
{
	int depth = 0;

	for (const char *at = demangled; *at && (depth || *at != '('); at++) {
		depth += (*at == '<') - (*at == '>');
		if (!depth && *at == ' ' && is_named(at + 1, name))
			return true;
	}
	return is_named(demangled, name);
}

static void consider(void *context, const char *symbol, uint64_t elf_vaddr, bool is_indirect)
{
	struct hunt *hunt = context;
	OP_AUTO_FREE char *demangled =
		*symbol == '_' ? op_demangle(symbol, OP_DEMANGLE_NORMAL) : NULL;
	uint64_t offset;

	if (!is_named(symbol, hunt->name) && !(demangled && is_demangled_as(demangled, hunt->name)))
		return;
	hunt->is_indirect |= is_indirect;
	if (is_indirect || !op_elf_vaddr_to_offset(hunt->layout, elf_vaddr, &offset))
		return;
	OP_EACH (known, hunt->sites->entries)
		if (*known == offset)
			return;
	OP_PUSH(hunt->sites->entries, offset);
}

/* False if the code there can have no probes. */
static bool follow(struct hunt *hunt, uint64_t address)
{
	struct op_symbol body = op_image_symbol_at(hunt->image, address);

	OP_EACH (known, hunt->bodies)
		if (*known == body.start)
			return true;
	if (body.start > address || body.end <= address ||
	    (body.name && op_ends_with(body.name, "@plt")) ||
	    hunt->bodies.len >= hunt->sites->entries.len + MOST_FOLLOWED)
		return false;
	OP_PUSH(hunt->bodies, body.start);
	return true;
}

/* A switch jumps through a table, or to a sum; a call in tail position comes with no frame left. */
static bool is_computed_call(const struct hunt *hunt, const char *text)
{
	return strstr(text, "%rip") ||
	       (!strstr(text, "notrack") && !strstr(text, "(,") && !hunt->follows_sum &&
		(!hunt->has_frame || hunt->is_in_epilogue));
}

static void consider_exit(void *context, const struct op_instruction *instruction)
{
	struct hunt *hunt = context;
	const char *text = instruction->text;
	bool is_followed = instruction->target && follow(hunt, instruction->target);
	bool leaves = instruction->flow == OP_JUMPS &&
		      (instruction->target ? !is_followed : is_computed_call(hunt, text));
	bool on_stack = op_ends_with(text, "sp") || strstr(text, "\tsp,") || strstr(text, "[sp");
	uint64_t offset;

	if ((instruction->flow == OP_RETURNS || leaves) &&
	    op_elf_vaddr_to_offset(hunt->layout, instruction->address, &offset))
		OP_PUSH(hunt->sites->exits, offset);
	hunt->sites->leaves_early |= leaves;
	hunt->has_frame |= on_stack || op_starts_with(text, "push");
	hunt->follows_sum = op_starts_with(text, "add") && !on_stack;
	hunt->is_in_epilogue =
		!instruction->flow &&
		(hunt->is_in_epilogue || op_starts_with(text, "pop") ||
		 op_starts_with(text, "leave") ||
		 (on_stack && (op_starts_with(text, "add") || op_starts_with(text, "ldp"))));
}

static void hunt_in(struct hunt *hunt)
{
	struct op_place place = { 0 };

	op_image_each_function(hunt->image, consider, hunt);
	OP_EACH (entry, hunt->sites->entries)
		OP_PUSH(hunt->bodies,
			op_image_symbol(hunt->image, (struct op_place){ *entry, 0 }).start);
	for (size_t i = 0; i < hunt->bodies.len; i++) {
		hunt->has_frame = hunt->is_in_epilogue = false;
		if (op_elf_vaddr_to_offset(hunt->layout, hunt->bodies.at[i], &place.offset))
			op_disassemble(hunt->image, place,
				       &(struct op_disassembly){ NULL, OP_DEMANGLE_NONE,
								 consider_exit, hunt });
	}
	free(hunt->bodies.at);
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
	hunt.image = op_image_open(&info, &search);
	hunt_in(&hunt);
	op_image_close(hunt.image);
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
