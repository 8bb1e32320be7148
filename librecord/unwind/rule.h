/*
 * How to step from a frame to its caller: one row of call frame information, reduced to plain data.
 * Rules are made by a helper without privileges, so the recorder checks them as it would any input.
 */
#pragma once

#include "libutil/buffer.h"

#define OP_REGISTER_COUNT 33 /* DWARF numbers; enough for x86-64, i386 and arm64 */
#define OP_MOST_CFA_STEPS 16
/*
 * Rules are asked for by the aligned span of a file, because a question costs as much as 40 rules.
 */
#define OP_RULE_SPAN 4096

enum op_rule_kind {
	OP_RULE_NONE, /* the code has no unwind information, but a frame pointer */
	OP_RULE_STEP,
	OP_RULE_SIGNAL, /* a step out of a signal handler: the next address is no return address */
	OP_RULE_OUTERMOST, /* a thread's entry point */
	OP_RULE_UNUSABLE,
	OP_RULE_SWITCH, /* the function moves to another stack */
	OP_RULE_KIND_COUNT,
};

#define OP_BASE_CFA OP_REGISTER_COUNT

/* The caller's register is `base + offset`, or is stored at that address. */
struct op_saved_register {
	uint8_t number, base;
	bool in_memory;
	int32_t offset;
};

/* What most rules come to, if only the stack pointer, frame pointer and return address matter. */
struct op_stride {
	const struct op_arch *arch;    /* that it was worked out for; NULL if for none yet */
	int32_t cfa, fp_at, return_at; /* from the base register; and from the frame's address */
	uint8_t base;
	bool is_possible, saves_fp;
};

struct op_rule {
	uint8_t kind, cfa_step_count, saved_count;
	/* A DWARF expression for the frame's address: most often one DW_OP_breg. */
	struct op_cfa_step {
		uint8_t atom;
		int32_t number;
	} cfa[OP_MOST_CFA_STEPS];
	struct op_saved_register saved[OP_REGISTER_COUNT];
	struct op_stride stride; /* the unwinder's own */
};

void op_put_rule(struct op_buffer *out, const struct op_rule *rule);
bool op_take_rule(struct op_cursor in, struct op_rule *rule);

/* What the unwinder needs to know of a CPU. */
struct op_arch {
	uint8_t word, sp, fp, return_address; /* a size, and three DWARF numbers */
	bool has_link_register;
	uint64_t preserved;    /* the registers that a call leaves alone, as a mask */
	uint64_t address_mask; /* takes pointer authentication off a return address */
	uint8_t perf_pc;
	uint8_t perf_count,
		from_perf[OP_REGISTER_COUNT]; /* DWARF numbers by perf's; 255 for none */
};

const struct op_arch *op_arch_of(uint16_t elf_machine); /* NULL if it is not supported. */

/*
 * The protocol, over a packet socket. A question comes with the file's descriptor. The answer is
 * a run of: u16 start within the span, varint size, an encoded rule.
 */
struct op_rule_question {
	uint64_t file_serial, span_offset;
	uint64_t is_kept; /* the file is the session's copy, so holding it keeps nothing mounted */
};

#define OP_RULE_HELPER "opscope-cfi"
#define OP_MOST_ANSWER_BYTES (128 * OP_KIB)
