#include "tools/opscope-cfi/effects.h"

#include "libutil/text.h"

#include <ctype.h>
#include <elf.h>

#define MOST_OPERANDS 5
#define BIT(number) (1ULL << (number))

struct operand {
	enum { OTHER, CONSTANT, REGISTER, PART_OF_REGISTER, MEMORY } kind;
	uint8_t number; /* The register, or the base of an address that has no index. */
	int32_t offset; /* The constant, or the displacement. */
};

/* An x86-64 instruction in AT&T syntax, in which the destination comes last. */
struct instruction {
	char name[16];
	struct operand operands[MOST_OPERANDS];
	size_t count;
};

static struct operand x86_register(const char *name, size_t size)
{
	static const char *const names[] = { "ax", "dx", "cx", "bx", "si", "di", "bp", "sp" };
	bool has_prefix = size == 3 && (*name == 'r' || *name == 'e');
	const char *stem = name + has_prefix;

	if (*name == 'r' && isdigit((unsigned char)name[1]))
		return (struct operand){ isdigit((unsigned char)name[size - 1]) ? REGISTER
										: PART_OF_REGISTER,
					 .number = strtoul(name + 1, NULL, 10) % 16 };
	for (uint8_t i = 0; i < 8 && size >= 2 && size <= 3; i++)
		if (stem[0] == names[i][0] &&
		    (stem[1] == names[i][1] || (names[i][1] == 'x' && strchr("lh", stem[1]))))
			return (struct operand){ has_prefix && *name == 'r' ? REGISTER
									    : PART_OF_REGISTER,
						 .number = i };
	return (struct operand){ .kind = OTHER };
}

static struct operand x86_operand(const char *text, size_t size)
{
	char *rest;

	if (*text == '%' && !memchr(text, ':', size))
		return x86_register(text + 1, size - 1);
	uint64_t number = strtoull(text + (*text == '$'), &rest, 16);
	size_t left = size - (size_t)(rest - text);

	if ((int64_t)number != (int32_t)number)
		return (struct operand){ .kind = OTHER };
	if (*text == '$')
		return (struct operand){ CONSTANT, .offset = (int32_t)number };
	if (left < 5 || *rest != '(' || rest[left - 1] != ')' || memchr(rest, ',', left))
		return (struct operand){ .kind = OTHER };
	struct operand base = x86_register(rest + 2, left - 3);

	return (struct operand){ base.kind == REGISTER ? MEMORY : OTHER, base.number,
				 (int32_t)number };
}

static bool is_named(const char *name, size_t size, const char *names)
{
	for (const char *at = names; (at = memmem(at, strlen(at), name, size)); at++)
		if (at > names && at[-1] == ' ' && at[size] == ' ')
			return true;
	return false;
}

static struct instruction parse_x86(const char *text)
{
	static const char prefixes[] =
		" rep repz repnz lock bnd notrack cs ds data16 addr32 rex.W ";
	struct instruction parsed = { .count = 0 };
	size_t size;

	for (; text[size = strcspn(text, " ")] && is_named(text, size, prefixes); text += size + 1)
		;
	memcpy(parsed.name, text, OP_MIN(size, sizeof parsed.name - 1));
	for (text += size + strspn(text + size, " "); *text > ' ' && parsed.count < MOST_OPERANDS;
	     text += size + (text[size] == ',')) {
		size = strcspn(text, ",( ");
		if (text[size] == '(')
			size += strcspn(text + size, ")");
		size += strcspn(text + size, ", ");
		parsed.operands[parsed.count++] = x86_operand(text, size);
	}
	return parsed;
}

/* A name may end with the letter for the size of a word. */
static bool is(const struct instruction *parsed, const char *name)
{
	size_t size = strlen(name);

	return !strncmp(parsed->name, name, size) &&
	       (!parsed->name[size] || !strcmp(parsed->name + size, "q"));
}

static uint8_t whole_register(struct operand operand)
{
	return operand.kind == REGISTER ? operand.number : NO_REGISTER;
}

/* Returns the registers that an instruction with no special meaning may write. */
static uint64_t x86_clobbered(const struct op_arch *arch, const struct instruction *parsed)
{
	/* Many instructions write these without naming them, so none of them is ever followed. */
	uint64_t clobbered = OP_BITS(0, 2) | OP_BITS(4, 5);
	const char *name = parsed->name;
	bool writes_all = strstr(name, "xchg") || op_starts_with(name, "xadd") ||
			  op_starts_with(name, "mulx");

	for (size_t i = writes_all || !parsed->count ? 0 : parsed->count - 1; i < parsed->count;
	     i++)
		if (parsed->operands[i].kind == REGISTER ||
		    parsed->operands[i].kind == PART_OF_REGISTER)
			clobbered |= BIT(parsed->operands[i].number);
	if (!strcmp(name, "cpuid"))
		clobbered |= BIT(3);
	if (op_starts_with(name, "sys") || op_starts_with(name, "int"))
		clobbered |= ~arch->preserved;
	if (*name == '(' || *name == '.' || op_starts_with(name, "push") ||
	    (op_starts_with(name, "pop") && !op_starts_with(name, "popcnt")) ||
	    is_named(name, strlen(name), " enter enterq leavew lcall ljmp lret lretq iret iretq "))
		clobbered = UINT64_MAX;
	return clobbered;
}

static struct effect x86_effect(const struct op_arch *arch, const char *text)
{
	struct instruction parsed = parse_x86(text);
	struct operand from = parsed.operands[0],
		       to = parsed.operands[parsed.count ? parsed.count - 1 : 0];
	struct move down = { SETS, arch->sp, arch->sp, -arch->word },
		    up = { SETS, arch->sp, arch->sp, arch->word };
	bool is_mov = is(&parsed, "mov"), is_whole = from.kind != PART_OF_REGISTER;

	if (is(&parsed, "call"))
		return (struct effect){ .clobbered = ~arch->preserved, .is_call = true };
	if ((is(&parsed, "push") || is(&parsed, "pushf")) && is_whole)
		return (struct effect){ { down, { STORES, whole_register(from), arch->sp, 0 } },
					.is_push = true };
	if ((is(&parsed, "pop") || is(&parsed, "popf")) && is_whole)
		return (struct effect){ .moves = { { LOADS, whole_register(to), arch->sp, 0 },
						   up } };
	if (is(&parsed, "leave"))
		return (struct effect){ .moves = { { SETS, arch->sp, arch->fp, 0 },
						   { LOADS, arch->fp, arch->sp, 0 },
						   up } };
	if (to.kind == REGISTER && from.kind == CONSTANT && from.offset != INT32_MIN &&
	    (is(&parsed, "add") || is(&parsed, "sub")))
		return (struct effect){ .moves = { { SETS, to.number, to.number,
						     *parsed.name == 'a' ? from.offset
									 : -from.offset } } };
	if (to.kind == REGISTER &&
	    ((is_mov && from.kind == REGISTER) || (is(&parsed, "lea") && from.kind == MEMORY)))
		return (struct effect){ .moves = {
						{ SETS, to.number, from.number, from.offset } } };
	if (is_mov && to.kind == REGISTER && from.kind == MEMORY)
		return (struct effect){ .moves = {
						{ LOADS, to.number, from.number, from.offset } } };
	struct effect effect = { .clobbered = x86_clobbered(arch, &parsed) };

	if (to.kind == MEMORY)
		effect.moves[0] =
			(struct move){ STORES, is_mov ? whole_register(from) : NO_REGISTER,
				       to.number, to.offset };
	return effect;
}

/* Takes a whole arm64 register and the comma after it, or returns NO_REGISTER. */
static uint8_t take_arm64_register(const char **text)
{
	char *rest = (char *)*text + 2;
	uint64_t number = op_starts_with(*text, "sp") ? 31 : NO_REGISTER;

	if (**text == 'x' && isdigit((unsigned char)(*text)[1]))
		number = strtoul(*text + 1, &rest, 10) % 32;
	if (number != NO_REGISTER)
		*text = rest + strspn(rest, ", ");
	return (uint8_t)number;
}

/* Takes "#N" and a shift after it, if they are there. */
static int32_t take_arm64_constant(const char **text)
{
	char *rest = (char *)*text;
	long number = **text == '#' ? strtol(*text + 1, &rest, 0) % 4096 : 0;
	bool is_shifted = op_starts_with(rest, ", lsl #12");

	*text = rest + (is_shifted ? strlen(", lsl #12") : 0);
	return (int32_t)(is_shifted ? number * 4096 : number);
}

/* Describes a load or store of one or two registers, which may move its base. */
static bool arm64_transfer(const char *name, const char *text, struct effect *effect)
{
	uint8_t first = take_arm64_register(&text), second = take_arm64_register(&text);
	const char *address = strchr(text, '[');
	struct move *move = effect->moves;

	if (!address++)
		return false;
	uint8_t base = take_arm64_register(&address);
	int32_t offset = take_arm64_constant(&address);
	bool is_vector = strchr("qd", *text), moves_after = op_starts_with(address, "], #");
	int kind = *name == 'l' ? LOADS : STORES;

	if (base == NO_REGISTER || *address != ']' || (*text != '[' && !is_vector) ||
	    (kind == LOADS && first == base && second != NO_REGISTER))
		return false;
	*move++ = (struct move){ kind, first, base, offset };
	*move++ = (struct move){ kind, second, base, offset + (name[2] == 'p' ? 8 : 0) };
	if (name[2] != 'p')
		*--move = (struct move){ 0 };
	address += moves_after ? 3 : 1;
	effect->is_push = base == op_arm64.sp && *address == '!';
	if (moves_after || *address == '!')
		*move = (struct move){ SETS, base, base,
				       moves_after ? take_arm64_constant(&address) : offset };
	return true;
}

static struct effect arm64_effect(const struct op_arch *arch, const char *text)
{
	size_t size = strcspn(text, "\t ");
	const char *operands = text + size + (text[size] != 0), *rest = operands;
	struct effect effect = { .is_call = op_starts_with(text, "bl") };

	if (is_named(text, size, " ldp stp ldr str ") && arm64_transfer(text, operands, &effect))
		return effect;
	uint8_t to = take_arm64_register(&rest), from = take_arm64_register(&rest);
	int32_t offset = take_arm64_constant(&rest);

	if (is_named(text, size, " mov add sub ") && from != NO_REGISTER && !*rest)
		return (struct effect){ .moves = { { SETS, to, from,
						     *text == 's' ? -offset : offset } } };
	effect.clobbered = *text == '.' ? UINT64_MAX : effect.is_call ? ~arch->preserved : 0;
	/* Any register that is named may be written, unless it only forms an address. */
	const char *address = strchr(operands, '[');
	bool keeps_base = address && !strstr(address, "]!") && !strstr(address, "],");

	for (const char *at = operands; *at && !(keeps_base && at >= address); at++)
		if (at == operands || at[-1] == ' ' || at[-1] == '[') {
			if (strchr("xw", *at) && isdigit((unsigned char)at[1]))
				effect.clobbered |= BIT(strtoul(at + 1, NULL, 10) % 32);
			else if (op_starts_with(at, "sp") && (at == operands || address))
				effect.clobbered |= BIT(arch->sp);
		}
	return effect;
}

struct effect effect_of(const struct op_arch *arch, const char *text)
{
	return arch->machine == EM_AARCH64 ? arm64_effect(arch, text) : x86_effect(arch, text);
}
