/*
 * Describes what an instruction does to the registers and the stack, as far as unwinding cares. It
 * errs on the safe side: a register that may change in any other way is said to be clobbered.
 */
#pragma once

#include "libimage/decoder.h"
#include "librecord/unwind/rule.h"

#define NO_REGISTER 63

/* Registers go by their DWARF numbers. */
struct move {
	enum {
		SETS = 1, /* `value` becomes `base` + `offset`. */
		LOADS,	  /* `value` is read from that address. */
		STORES,	  /* `value`, which may be NO_REGISTER, is written to that address. */
	} kind;
	uint8_t value, base;
	int32_t offset;
};

struct effect {
	struct move moves[4]; /* They happen in this order, and the unused ones are zero. */
	uint64_t clobbered;   /* It has a bit for each register, and comes after the moves. */
	bool is_call, is_push;
};

/* `text` is what libopcodes prints by default, for x86-64 or arm64. */
struct effect effect_of(const struct op_arch *arch, const char *text);
