/*
 * A trampoline is code that a function returns to, although no call was made there. Its unwind
 * information is missing or would be looked up a byte too early, so it is known by its bytes.
 */
#pragma once

#include "tools/opscope-cfi/code.h"

/* Fills in a zeroed rule if the address belongs to the arm64 vDSO's return from a signal. */
bool signal_trampoline_rule(const struct code *code, uint64_t file_offset, struct op_rule *rule);
/*
 * Returns the first of the offsets from `from` to `to`, inclusive, to which a coroutine's function
 * returns. It returns UINT64_MAX if there is none.
 */
uint64_t find_coroutine_entry(const struct code *code, uint64_t from, uint64_t to);

struct offsets {
	uint64_t start, end;
};

/*
 * To land a C++ exception, libgcc overwrites its own saved registers and return address, so its
 * unwind information is then false. This returns the first such code that ends after the file
 * offset `from`, if it may start before `to`. Otherwise both offsets are UINT64_MAX. It knows only
 * x86-64.
 */
struct offsets find_landing(const struct code *code, uint64_t from, uint64_t to);
