#include "libimage/decoder.h"

#include "libutil/text.h"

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

struct op_decoder {
	struct op_decoding how;
	disassembler_ftype print;
	struct disassemble_info info;
	struct op_buffer text;
	uint64_t target;
};

static const struct target *target_of(uint16_t machine)
{
	for (size_t i = 0; i < OP_LEN(targets); i++)
		if (targets[i].machine == machine && bfd_scan_arch(targets[i].architecture))
			return &targets[i];
	return NULL;
}

const char *op_machine_format(uint16_t machine)
{
	const struct target *target = target_of(machine);

	return target ? target->format : NULL;
}

static int OP_PRINTF(2) print_plain(void *stream, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	op_put_arguments(&((struct op_decoder *)stream)->text, format, args);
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
	op_put_arguments(&((struct op_decoder *)stream)->text, format, args);
	va_end(args);
	return 0;
}
#endif

static void print_address(bfd_vma address, struct disassemble_info *info)
{
	struct op_decoder *decoder = info->stream;

	decoder->target = address;
	op_put_format(&decoder->text, "%" PRIx64, (uint64_t)address);
	if (decoder->how.describe)
		decoder->how.describe(decoder->how.context, address, &decoder->text);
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

struct op_decoder *op_decoder_new(struct op_decoding how)
{
	const struct target *target = target_of(how.machine);
	const bfd_arch_info_type *cpu = target ? bfd_scan_arch(target->architecture) : NULL;
	disassembler_ftype print = cpu ? disassembler(cpu->arch, false, cpu->mach, NULL) : NULL;

	if (!print)
		return NULL;
	struct op_decoder *decoder = OP_NEW(struct op_decoder);
	struct disassemble_info *info = &decoder->info;

	decoder->how = how;
	decoder->print = print;
#ifdef HAVE_STYLED_DISASSEMBLER
	init_disassemble_info(info, decoder, print_plain, print_styled);
#else
	init_disassemble_info(info, decoder, print_plain);
#endif
	info->arch = cpu->arch;
	info->mach = cpu->mach;
	info->endian = info->endian_code = BFD_ENDIAN_LITTLE;
	info->print_address_func = print_address;
	info->disassembler_options = how.options;
	disassemble_init_for_target(info);
	return decoder;
}

void op_decoder_free(struct op_decoder *decoder)
{
	if (!decoder)
		return;
	disassemble_free_target(&decoder->info);
	free(decoder->text.at);
	free(decoder);
}

struct op_decoded op_decode(struct op_decoder *decoder, struct op_cursor code, uint64_t address)
{
	decoder->info.buffer = (bfd_byte *)code.at;
	decoder->info.buffer_vma = address;
	decoder->info.buffer_length = code.left;
	decoder->text.len = decoder->target = 0;

	int size = decoder->print(address, &decoder->info);
	struct op_decoded decoded = { size > 0 ? (size_t)size : code.left,
				      .text = size > 0 ? op_trim(op_buffer_text(&decoder->text))
						       : "(bad)" };

	decoded.flow = flow_of(decoded.text);
	/* After "# " comes the address of a pointer, and not of the code. */
	if (decoded.flow && !strstr(decoded.text, "# "))
		decoded.target = decoder->target;
	return decoded;
}
