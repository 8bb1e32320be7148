/*
 * Rules for x86-64 code with frame pointers, int3 padding and no unwind information, as in
 * a browser. Proofs (proof.h) of so much code would cost seconds, and a few patterns of bytes show
 * where such a function has no frame.
 */
#pragma once

#include "tools/opscope-cfi/functions.h"

/* Tells whether most functions between two addresses follow int3 padding, and set up a frame
 * pointer. */
bool is_framed(const struct code *code, uint64_t start, uint64_t end);
/* Narrows an extent to the nearest int3 padding on each side of an address. */
struct extent between_paddings(const struct code *code, struct extent extent, uint64_t elf_vaddr);
bool starts_with_prologue(const struct code *code, uint64_t elf_vaddr);
/* Tells whether a function with no prologue may have begun since the extent did, with no padding
 * before it. */
bool may_be_frameless(const struct code *code, const struct extent *extent, uint64_t elf_vaddr);
/*
 * If a frame is about to be set up at the address, or has just been taken down, this fills in a
 * zeroed ruling. Otherwise it returns false, and sets `until` to the next such place, or to the end
 * of the extent or the span.
 */
bool edge_rule(const struct code *code, const struct extent *extent, uint64_t elf_vaddr,
	       struct ruling *ruling);
