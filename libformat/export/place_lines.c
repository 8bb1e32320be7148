#include "libformat/export/place_lines.h"

size_t op_lines_of_place(struct op_profile *profile, uint32_t image, uint64_t offset,
			 struct op_place_line lines[OP_MOST_INLINES + 1])
{
	struct op_image *opened = op_profile_open_image(profile, image);
	struct op_place place = op_profile_place(profile, image, offset);
	struct op_inline chain[OP_MOST_INLINES];
	uint32_t symbols[OP_MOST_INLINES + 1];
	uint64_t address = op_profile_address(profile, image, offset);
	size_t inlined = address == OP_NO_ADDRESS ? 0 : op_image_inlines(opened, place, chain);

	op_profile_symbols_at(profile, image, offset, symbols);
	struct op_location declared = op_profile_symbol_location(profile, symbols[0]);
	struct op_location at = profile->images.at[image].role == OP_NATIVE_CODE
					? op_image_location(opened, place, address)
					: op_profile_location(profile, symbols[0], address);

	if (address == OP_NO_ADDRESS) /* pprof tells functions apart by their files too. */
		at.file = declared.file;
	for (size_t i = 0; i < inlined; at = chain[i++].called_from) {
		OP_AUTO_FREE char *name =
			op_demangle(chain[i].name, profile->query->naming.demangle);

		lines[i] = (struct op_place_line){ op_strings_add(&profile->strings, name), at.file,
						   at.line, chain[i].declared.line };
	}
	lines[inlined] = (struct op_place_line){ op_profile_symbol_name(profile, symbols[0]),
						 at.file, at.line, declared.line };
	return inlined + 1;
}

const char *op_weight_unit(const struct op_event_info *event)
{
	return event->unit == OP_UNIT_NANOSECONDS ? "nanoseconds"
	       : event->unit == OP_UNIT_BYTES	  ? "bytes"
						  : "count";
}
