/*
 * Finds out whether code with no unwind information has set up a frame pointer, by searching for
 * the instruction of a prologue that does so. Until that instruction has run, the register points
 * at an older frame, and following it would silently leave callers out.
 */
#pragma once

#include "tools/opscope-cfi/functions.h"

/* Caches the last search in code that no symbol covers: its address, and its result. Zero it. */
struct prologue_search {
	uint64_t scanned_to;
	bool has_found;
};

/* Tells whether the frame pointer is set up at an address in `extent`. */
bool prologue_has_run(struct prologue_search *search, const struct code *code,
		      const struct extent *extent, uint64_t elf_vaddr);
