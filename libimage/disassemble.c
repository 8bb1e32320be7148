#include "libimage/disassemble.h"

#include <dis-asm.h>
#include <elf.h>
#include <stdarg.h>

static const struct target {
	uint16_t machine;
	const char *architecture, *format;
} targets[] = {
	{ EM_X86_64, "i386:x86-64", "elf64-x86-64" },
	{ EM_386, "i386", "elf32-i386" },
	{ EM_AARCH64, "aarch64", "elf64-littleaarch64" },
};

struct printing {
	struct op_buffer text;
	struct op_image *image;
	struct op_symbol function;
	uint64_t bias, target;
	enum op_demangle demangle;
};

static const struct target *target_of(const struct op_code *code)
{
	for (size_t i = 0; i < OP_LEN(targets) && code->bytes.left; i++)
		if (targets[i].machine == code->machine && bfd_scan_arch(targets[i].architecture))
			return &targets[i];
	return NULL;
}

const char *op_code_format(const struct op_code *code)
{
	const struct target *target = target_of(code);

	return target ? target->format : NULL;
}

static int OP_PRINTF(2) print_plain(void *stream, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	op_put_arguments(&((struct printing *)stream)->text, format, args);
	va_end(args);
	return 0;
}

#ifdef HAVE_STYLED_DISASSEMBLER
static int OP_PRINTF(3)
	print_styled(void *stream, enum disassembler_style style, const char *format, ...)
{
	va_list args;

	(void)style;
	va_start(args, format);
	op_put_arguments(&((struct printing *)stream)->text, format, args);
	va_end(args);
	return 0;
}
#endif

static void print_target(bfd_vma linked, struct disassemble_info *info)
{
	struct printing *printing = info->stream;
	uint64_t address = linked - printing->bias;
	struct op_symbol symbol = printing->function;

	printing->target = address;
	if (address < symbol.start || address >= symbol.end)
		symbol = op_image_symbol_at(printing->image, address);
	op_put_format(&printing->text, "%" PRIx64, (uint64_t)linked);
	if (!symbol.name)
		return;
	OP_AUTO_FREE char *name = op_demangle(symbol.name, printing->demangle);

	op_put_format(&printing->text, " <%s", name);
	if (address != symbol.start)
		op_put_format(&printing->text, "+0x%" PRIx64, address - symbol.start);
	op_put(&printing->text, ">", 1);
}

static bool starts_with_word(const char *text, const char *const *words)
{
	size_t size = strcspn(text, " \t");

	for (; *words; words++)
		if (strlen(*words) == size && !memcmp(text, *words, size))
			return true;
	return false;
}

static enum op_flow flow_of(const char *text)
{
	static const char *const prefixes[] = { "repz", "bnd", "notrack", "ds", "cs", NULL };
	static const char *const jumps[] = { "jmp", "jmpq", "b", "br", NULL };
	static const char *const branches[] = { "cbz", "cbnz", "tbz", "tbnz", "loop", NULL };
	static const char *const traps[] = { "ud2", "hlt", "brk", "udf", NULL };

	while (starts_with_word(text, prefixes) && strchr(text, ' '))
		text = strchr(text, ' ') + 1;
	if (starts_with_word(text, jumps))
		return OP_JUMPS;
	if (*text == 'j' || op_starts_with(text, "b.") || starts_with_word(text, branches))
		return OP_MAY_JUMP;
	return op_starts_with(text, "ret")     ? OP_RETURNS
	       : starts_with_word(text, traps) ? OP_TRAPS
					       : OP_GOES_ON;
}

void op_disassemble(struct op_image *image, struct op_place place, const struct op_disassembly *how)
{
	struct op_code code = op_image_code(image, place);
	const struct target *target = target_of(&code);
	const bfd_arch_info_type *cpu = target ? bfd_scan_arch(target->architecture) : NULL;
	disassembler_ftype print = cpu ? disassembler(cpu->arch, false, cpu->mach, NULL) : NULL;
	struct printing printing = { .image = image,
				     .function = op_image_symbol(image, place),
				     .bias = code.bias,
				     .demangle = how->demangle };
	struct disassemble_info info;

	if (!print)
		return;
#ifdef HAVE_STYLED_DISASSEMBLER
	init_disassemble_info(&info, &printing, print_plain, print_styled);
#else
	init_disassemble_info(&info, &printing, print_plain);
#endif
	info.arch = cpu->arch;
	info.mach = cpu->mach;
	info.endian = info.endian_code = BFD_ENDIAN_LITTLE;
	info.buffer = (bfd_byte *)code.bytes.at;
	info.buffer_vma = printing.function.start + code.bias;
	info.buffer_length = code.bytes.left;
	info.print_address_func = print_target;
	info.disassembler_options = how->options;
	disassemble_init_for_target(&info);
	for (size_t at = 0; at < code.bytes.left;) {
		printing.text.len = printing.target = 0;
		int size = print(info.buffer_vma + at, &info);
		struct op_instruction instruction = {
			printing.function.start + at, info.buffer_vma + at,
			size > 0 ? (size_t)size : code.bytes.left - at,
			.text = size > 0 ? op_trim(op_buffer_text(&printing.text)) : "(bad)"
		};

		instruction.flow = flow_of(instruction.text);
		/* After "# " comes the address of a pointer, and not of the code. */
		if (instruction.flow && !strstr(instruction.text, "# "))
			instruction.target = printing.target;
		how->visit(how->context, &instruction);
		at += instruction.size;
	}
	disassemble_free_target(&info);
	free(printing.text.at);
}
