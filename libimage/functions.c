#include "libimage/functions.h"

#include "libimage/binary.h"
#include "libimage/disassemble.h"

#define MOST_FOLLOWED 6 /* functions that one may end in */

struct hunt {
	const char *name;
	const struct op_elf *layout;
	struct op_function_sites *sites;
	struct op_image *image;
	bool is_indirect;

	/*
	 * A function that ends in a jump returns from where it jumps to. These are ELF addresses.
	 */
	OP_VEC(uint64_t) bodies;
	bool has_frame, is_in_epilogue, follows_sum;
};

void op_function_sites_deinit(struct op_function_sites *sites)
{
	free(sites->entries.at);
	free(sites->exits.at);
	free(sites->jumps.at);
}

/* A compiler's specialised copy is the function too. A part that it split off is not. */
static bool is_named(const char *symbol, const char *name)
{
	if (!op_starts_with(symbol, name) || strstr(symbol, ".cold") || strstr(symbol, ".part"))
		return false;
	const char *rest = symbol + strlen(name);

	for (int depth = 0; *rest && (depth || *rest == '<'); rest++)
		depth += (*rest == '<') - (*rest == '>');
	if (strstr(rest, ")::") && !strstr(rest, "(anonymous namespace)::"))
		return false; /* a lambda or a class inside it */
	return strchr("@(", *rest) || op_starts_with(rest, "[abi:") ||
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

static void consider_exit(void *context, const struct op_instruction *instruction)
{
	struct hunt *hunt = context;
	const char *text = instruction->text;
	bool is_followed = instruction->target && follow(hunt, instruction->target);
	/* A switch jumps to a sum, or says so; a call in tail position comes with no frame left. */
	bool is_computed = instruction->flow == OP_JUMPS && !instruction->target &&
			   !hunt->follows_sum && !strstr(text, "notrack");
	bool leaves = instruction->flow == OP_JUMPS &&
		      (instruction->target
			       ? !is_followed
			       : strstr(text, "%rip") || (is_computed && hunt->is_in_epilogue));
	bool may_leave =
		!leaves && (instruction->target ? !is_followed : is_computed && !hunt->has_frame);
	bool on_stack = op_ends_with(text, "sp") || strstr(text, "\tsp,") || strstr(text, "[sp");
	uint64_t offset;

	if ((instruction->flow == OP_RETURNS || leaves) &&
	    op_elf_vaddr_to_offset(hunt->layout, instruction->address, &offset))
		OP_PUSH(hunt->sites->exits, offset);
	if (may_leave && op_elf_vaddr_to_offset(hunt->layout, instruction->address, &offset))
		OP_PUSH(hunt->sites->jumps, offset);
	hunt->sites->leaves_early |= leaves || may_leave;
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
	OP_AUTO(op_binary_close) struct op_binary binary = { 0 };

	OP_TRY(op_binary_open(&binary, path, NULL));
	struct hunt hunt = { name, &binary.file->layout, sites, .image = binary.image };

	hunt_in(&hunt);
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
