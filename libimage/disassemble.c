#include "libimage/disassemble.h"

struct naming {
	struct op_image *image;
	struct op_symbol function;
	uint64_t bias;
	enum op_demangle demangle;
};

const char *op_code_format(const struct op_code *code)
{
	return code->bytes.left ? op_machine_format(code->machine) : NULL;
}

static void name_target(void *context, uint64_t linked, struct op_buffer *text)
{
	const struct naming *naming = context;
	uint64_t address = linked - naming->bias;
	struct op_symbol symbol = naming->function;

	if (address < symbol.start || address >= symbol.end)
		symbol = op_image_symbol_at(naming->image, address);
	if (!symbol.name)
		return;
	OP_AUTO_FREE char *name = op_demangle(symbol.name, naming->demangle);

	op_put(text, " <", 2);
	op_put_printable(text, name);
	if (address != symbol.start)
		op_put_format(text, "+0x%" PRIx64, address - symbol.start);
	op_put(text, ">", 1);
}

void op_disassemble(struct op_image *image, struct op_place place, const struct op_disassembly *how)
{
	struct op_code code = op_image_code(image, place);
	struct naming naming = { image, op_image_symbol(image, place), code.bias, how->demangle };
	struct op_decoder *decoder = op_decoder_new(
		(struct op_decoding){ code.machine, how->options, name_target, &naming });

	for (uint64_t address = naming.function.start; decoder && code.bytes.left;) {
		struct op_decoded decoded = op_decode(decoder, code.bytes, address + code.bias);

		how->visit(how->context,
			   &(struct op_instruction){
				   address, address + code.bias, decoded.size, decoded.text,
				   decoded.flow, decoded.target ? decoded.target - code.bias : 0 });
		code.bytes = op_cursor_from(code.bytes, decoded.size);
		address += decoded.size;
	}
	op_decoder_free(decoder);
}
