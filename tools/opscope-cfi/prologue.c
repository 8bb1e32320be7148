#include "tools/opscope-cfi/prologue.h"

#define MOST_PROLOGUE_BYTES 48
#define MOST_FUNCTION_BYTES (16 * OP_KIB)

/* Whether the instruction that ends here copies the stack pointer to the frame pointer. */
static bool ends_frame_setup(const struct code *code, uint64_t elf_vaddr)
{
	struct op_cursor in = code_at(code, elf_vaddr - 4);
	uint32_t last = op_take_u32(&in);

	if (code->layout.machine == EM_AARCH64) /* add x29, sp, #N */
		return elf_vaddr % 4 == 0 && (last & 0xffc003ff) == 0x910003fd;
	return code->layout.is_64 ? last >> 8 == 0xe58948 || last >> 8 == 0xec8b48
				  : last >> 16 == 0xe589;
}

bool prologue_has_run(struct prologue_search *search, const struct code *code,
		      const struct extent *extent, uint64_t elf_vaddr)
{
	bool found = false;

	if (extent->is_function) {
		for (uint64_t at = extent->start + 1;
		     at <= elf_vaddr && at <= extent->start + MOST_PROLOGUE_BYTES && !found; at++)
			found = ends_frame_setup(code, at);
		return found;
	}
	for (uint64_t at = elf_vaddr;
	     at > extent->start && elf_vaddr - at < MOST_FUNCTION_BYTES && !found; at--) {
		if (at == search->scanned_to) {
			found = search->has_found;
			break;
		}
		found = ends_frame_setup(code, at);
	}
	*search = (struct prologue_search){ elf_vaddr, found };
	return found;
}
