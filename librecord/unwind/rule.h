/*
 * An unwind rule says how to step from a stack frame to its caller, at one place in the code. It is
 * one row of DWARF call frame information, reduced to plain data. The rule first gives the
 * canonical frame address (CFA), which is normally the caller's stack pointer, and then says where
 * the caller's registers were saved.
 *
 * A helper program without privileges makes the rules from untrusted files, so the recorder checks
 * them like any other input. The helper and the recorder share this header.
 */
#pragma once

#include "libutil/buffer.h"

/* Registers go by their DWARF numbers. This many are enough for x86-64, i386 and arm64. */
#define OP_REGISTER_COUNT 33
#define OP_MOST_CFA_STEPS 16 /* The most operations in the expression for a CFA. */
/*
 * A span is an aligned part of a file, of this many bytes, whose rules are asked for together.
 * Larger spans decode rules that no sample needs, and smaller ones cost more round trips.
 */
#define OP_RULE_SPAN 512
#define OP_MOST_SPANS (16384 / OP_RULE_SPAN) /* The most spans in one question. */

enum op_rule_kind {
	OP_RULE_NONE, /* The code has no unwind information, so the frame pointer is followed. */
	OP_RULE_STEP, /* This is an ordinary step to the caller. */
	/*
	 * The step leaves a signal frame, and yields the interrupted address, not a return address.
	 */
	OP_RULE_SIGNAL,
	OP_RULE_OUTERMOST, /* The code is a thread's entry point, and has no caller. */
	OP_RULE_UNUSABLE,  /* No caller can be found with certainty, so the stack is cut here. */
	OP_RULE_SWITCH,	   /* The function moves to another stack, which was not copied. */
	OP_RULE_KIND_COUNT,
};

/* This number stands for the CFA where a register's number is expected. */
#define OP_BASE_CFA OP_REGISTER_COUNT

/* Says how to restore one of the caller's registers. */
struct op_saved_register {
	uint8_t number; /* The register to restore. */
	uint8_t base;	/* A register of the current frame, or OP_BASE_CFA. */
	/* The value is stored at `base + offset`. Otherwise it is that sum itself. */
	bool in_memory;
	int32_t offset;
};

/*
 * A short form of a rule, which restores only the stack pointer, the frame pointer and the return
 * address. Most rules have one, and it is much faster to apply.
 */
struct op_fast_rule {
	const struct op_arch *arch; /* The architecture that it was derived for; NULL until then. */
	int32_t cfa;		    /* The CFA is this offset plus the register `base`. */
	int32_t fp_at, return_at;   /* The offsets from the CFA at which those two are saved. */
	uint8_t base;		    /* The stack pointer or the frame pointer. */
	bool is_possible; /* The rule has a short form. Otherwise only `arch` is meaningful. */
	bool saves_fp;	  /* `fp_at` is valid. Otherwise the frame pointer is unchanged. */
};

struct op_rule {
	uint8_t kind;			     /* enum op_rule_kind */
	uint8_t cfa_step_count, saved_count; /* The lengths of `cfa` and `saved`. */
	/* The DWARF expression for the CFA. Most often it is a single DW_OP_breg. */
	struct op_cfa_step {
		uint8_t atom;	/* A DW_OP_* operation. */
		int32_t number; /* Its operand. */
	} cfa[OP_MOST_CFA_STEPS];
	struct op_saved_register saved[OP_REGISTER_COUNT];
	struct op_fast_rule fast; /* `op_walk_step` fills this in. It is not encoded. */
};

/* Appends the rule's encoding to `out`. */
void op_put_rule(struct op_buffer *out, const struct op_rule *rule);
/* Decodes a rule. Returns false if it is cut short, or if a count or a register is out of range. */
bool op_take_rule(struct op_cursor in, struct op_rule *rule);

/* What the unwinder needs to know about a CPU architecture. */
struct op_arch {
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

/* Returns a static description for an EM_* value, or NULL if that architecture is not supported. */
const struct op_arch *op_arch_of(uint16_t elf_machine);

/*
 * A request to the helper for the rules of some spans of one file. It is sent over a packet socket,
 * with a descriptor for the file. The helper first sends one byte to say that it is ready, and then
 * answers each question with one packet. For each span, that has a varint size and a series of
 * rows. A row has a u16 offset within the span, a varint size and an encoded rule, which holds up
 * to the next row's offset.
 */
struct op_rule_question {
	uint64_t file_serial; /* It identifies the file, so that the helper can keep it open. */
	/*
	 * It is 1 if the file is the session's copy, which the helper may keep open for long. An
	 * original is soon closed, or its file system could not be unmounted.
	 */
	uint32_t is_kept;
	uint32_t span_count;
	/* Each is a file offset, and a multiple of OP_RULE_SPAN. */
	uint64_t span_offsets[OP_MOST_SPANS];
};

#define OP_RULE_HELPER "opscope-cfi"
#define OP_MOST_ANSWER_BYTES (128 * OP_KIB)
