/* How the helper that makes unwind rules (bpf/programs/rule.h) hands them to the recorder. */
#pragma once

#include "bpf/programs/rule.h"
#include "libutil/buffer.h"

#define OP_MOST_SPANS (16384 / OP_RULE_SPAN) /* The most spans in one question. */
/* This bit is set in a row's offset if the row may be in another function than the row before. */
#define OP_ROW_STARTS_FUNCTION 0x8000

/* Appends the rule's encoding to `out`. */
void op_put_rule(struct op_buffer *out, const struct op_rule *rule);
/* Decodes a rule. Returns false if it is cut short, or if a count or a register is out of range. */
bool op_take_rule(struct op_cursor in, struct op_rule *rule);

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
