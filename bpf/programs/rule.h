/*
 * An unwind rule says how to step from a stack frame to its caller, at one place in the code. It is
 * one row of DWARF call frame information, reduced to plain data. The rule first gives the
 * canonical frame address (CFA), which is normally the caller's stack pointer, and then says where
 * the caller's registers were saved.
 *
 * A helper program without privileges makes the rules from untrusted files. The recorder and the
 * BPF unwinder both apply them (step.h), and neither trusts them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Registers go by their DWARF numbers. This many are enough for x86-64, i386 and arm64. */
#define OP_REGISTER_COUNT 33
#define OP_MOST_CFA_STEPS 16 /* The most operations in the expression for a CFA. */
/*
 * A span is an aligned part of a file, of this many bytes, whose rules are asked for together.
 * Larger spans decode rules that no sample needs, and smaller ones cost more round trips.
 */
#define OP_RULE_SPAN 512

enum op_rule_kind {
	OP_RULE_NONE, /* The code has no unwind information, so the frame pointer is followed. */
	OP_RULE_STEP, /* This is an ordinary step to the caller. */
	/* The step leaves a signal frame, and yields the interrupted address. */
	OP_RULE_SIGNAL,
	OP_RULE_OUTERMOST, /* The code is a thread's entry point, and has no caller. */
	OP_RULE_UNUSABLE,  /* No caller can be found with certainty, so the stack is cut here. */
	OP_RULE_SWITCH,	   /* The function moves to another stack, and leaves no way back. */
	/* The function makes its calls on another stack, and its frame pointer leads back. */
	OP_RULE_SWITCH_BACK,
	/* Likewise, but the function has no frame, so the frame pointer skips its caller. */
	OP_RULE_SWITCH_PAST,
	/*
	 * This is the byte before a coroutine's entry. No call made the return address that follows
	 * it, so that address is itself the outermost frame.
	 */
	OP_RULE_BEFORE_ENTRY,
	OP_RULE_KIND_COUNT,
};

/* This number stands for the CFA where a register's number is expected. */
#define OP_BASE_CFA OP_REGISTER_COUNT
#define OP_BASE_LOST (OP_BASE_CFA + 1) /* With this base, a register cannot be restored. */

/* Says how to restore one of the caller's registers. */
struct op_saved_register {
	uint8_t number; /* The register to restore. */
	uint8_t base;	/* A register of the current frame, OP_BASE_CFA or OP_BASE_LOST. */
	/* The value is stored at `base + offset`. Otherwise it is that sum itself. */
	bool in_memory;
	int32_t offset;
};

/*
 * A short form of a rule, which restores only the stack pointer, the frame pointer and the return
 * address. Most rules have one, and it is much faster to apply.
 */
struct op_fast_rule {
	int32_t cfa;		  /* The CFA is this offset plus the register `base`. */
	int32_t fp_at, return_at; /* The offsets from the CFA at which those two are saved. */
	uint8_t machine;	  /* The architecture that it was derived for; 0 until then. */
	uint8_t base;		  /* The stack pointer or the frame pointer. */
	bool is_possible; /* The rule has a short form. Otherwise only `machine` is meaningful. */
	bool saves_fp;	  /* `fp_at` is valid. Otherwise the frame pointer is unchanged. */
};

/* `saved` comes last, so that the kernel's table can leave out the entries that are not used. */
struct op_rule {
	struct op_fast_rule fast;	     /* It is derived from the rest, and not encoded. */
	uint8_t kind;			     /* enum op_rule_kind */
	uint8_t cfa_step_count, saved_count; /* The lengths of `cfa` and `saved`. */
	/* The DWARF expression for the CFA. Most often it is a single DW_OP_breg. */
	struct op_cfa_step {
		uint8_t atom;	/* A DW_OP_* operation. */
		int32_t number; /* Its operand. */
	} cfa[OP_MOST_CFA_STEPS];
	struct op_saved_register saved[OP_REGISTER_COUNT];
};

/* What an unwinder needs to know about a CPU architecture. */
struct op_arch {
	uint8_t machine;		/* Its EM_* value. */
	uint8_t word;			/* The size of a pointer, in bytes. */
	uint8_t sp, fp, return_address; /* These are DWARF register numbers. */
	bool has_link_register;		/* A call leaves its return address in a register. */
	uint64_t preserved;		/* It has a bit for each callee-saved register. */
	uint64_t address_mask; /* It strips pointer authentication from a return address. */
	uint8_t perf_pc;       /* perf's number for the program counter. */
	uint8_t perf_count;    /* How many entries of `from_perf` are used. */
	/* Maps perf's number for a register to DWARF's, or to 255 if the register is not needed. */
	uint8_t from_perf[OP_REGISTER_COUNT];
};

#define OP_BITS(first, last) ((2ULL << (last)) - (1ULL << (first)))

static const struct op_arch op_x86_64 = {
	.machine = 62,
	.word = 8,
	.sp = 7,
	.fp = 6,
	.return_address = 16,
	.preserved = OP_BITS(3, 3) | OP_BITS(6, 7) | OP_BITS(12, 15),
	.address_mask = UINT64_MAX,
	.perf_pc = 8,
	.perf_count = 24,
	.from_perf = { 0,   3,	 2,   1,   4, 5, 6,  7,	 16, 255, 255, 255,
		       255, 255, 255, 255, 8, 9, 10, 11, 12, 13,  14,  15 },
};

static const struct op_arch op_i386 = {
	.machine = 3,
	.word = 4,
	.sp = 4,
	.fp = 5,
	.return_address = 8,
	.preserved = OP_BITS(3, 7),
	.address_mask = UINT32_MAX,
	.perf_pc = 8,
	.perf_count = 9,
	.from_perf = { 0, 3, 1, 2, 6, 7, 5, 4, 8 },
};

static const struct op_arch op_arm64 = {
	.machine = 183,
	.word = 8,
	.sp = 31,
	.fp = 29,
	.return_address = 30,
	.has_link_register = true,
	.preserved = OP_BITS(19, 29) | OP_BITS(31, 31),
	.address_mask = OP_BITS(0, 47),
	.perf_pc = 32,
	.perf_count = 33,
	.from_perf = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
		       17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 },
};
