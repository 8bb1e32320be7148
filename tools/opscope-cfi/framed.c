#include "tools/opscope-cfi/framed.h"

#include <dwarf.h>

#define PROLOGUE "\x55\x48\x89\xe5" /* push %rbp; mov %rsp, %rbp */
#define POP_RBP 0x5d
#define RET 0xc3
#define INT3 0xcc
/* `is_framed` reads PIECES samples of the code, and wants a prologue per BYTES_PER_PROLOGUE. */
#define PIECES 16
#define PIECE_BYTES (8 * OP_KIB)
#define BYTES_PER_PROLOGUE (2 * OP_KIB)
#define LONGEST_FRAMELESS OP_KIB
#define FARTHEST_PADDING (256 * OP_KIB)

bool is_framed(const struct code *code, uint64_t start, uint64_t end)
{
	size_t prologues = 0;

	for (uint64_t i = 0; i < PIECES && code->layout.machine == EM_X86_64; i++) {
		struct op_cursor in = code_at(code, start + (end - start) / PIECES * i);

		for (size_t at = 0; at + 5 <= OP_MIN(in.left, PIECE_BYTES); at++)
			prologues += !memcmp(in.at + at, "\xcc" PROLOGUE, 5);
	}
	return prologues >= PIECES * PIECE_BYTES / BYTES_PER_PROLOGUE;
}

/* A single int3 may be a trap inside a function, unless it follows a return. */
static bool follows_padding(const uint8_t *at)
{
	return at[-1] == INT3 && (at[-2] == INT3 || at[-2] == RET);
}

struct extent between_paddings(const struct code *code, struct extent extent, uint64_t elf_vaddr)
{
	uint64_t first = elf_vaddr - OP_MIN(elf_vaddr - extent.start, FARTHEST_PADDING);
	struct op_cursor in = code_at(code, first);
	uint64_t end = first + OP_MIN(in.left, elf_vaddr - first + OP_RULE_SPAN);

	for (uint64_t at = (elf_vaddr | 15) + 1; at < OP_MIN(end, extent.end); at += 16)
		if (at >= first + 2 && follows_padding(in.at + (at - first)))
			extent.end = at;
	for (uint64_t at = elf_vaddr & ~15ULL; at >= OP_MAX(first + 2, extent.start) && at < end;
	     at -= 16)
		if (follows_padding(in.at + (at - first)))
			extent.start = at;
	return extent;
}

bool starts_with_prologue(const struct code *code, uint64_t elf_vaddr)
{
	struct op_cursor in = code_at(code, elf_vaddr);

	return in.left >= 4 && !memcmp(in.at, PROLOGUE, 4);
}

bool may_be_frameless(const struct code *code, const struct extent *extent, uint64_t elf_vaddr)
{
	for (uint64_t at = elf_vaddr & ~15ULL;
	     at > extent->start && elf_vaddr - at < LONGEST_FRAMELESS; at -= 16) {
		struct op_cursor in = code_at(code, at - 2);

		if (in.left < 6 || !memcmp(in.at + 2, PROLOGUE, 4))
			return false;
		if (in.at[0] == POP_RBP && in.at[1] == RET)
			return true;
	}
	return false;
}

enum edge { NO_EDGE, FRAMELESS, JUST_PUSHED, DOUBTFUL };

/*
 * Five bytes before `at` and four from it can be read. A rule is also looked up at the last byte of
 * a call, and none of these patterns can be that.
 */
static enum edge edge_at(const uint8_t *at)
{
	if (!memcmp(at, PROLOGUE, 4) || (at[-1] == POP_RBP && *at == RET))
		return FRAMELESS;
	if (!memcmp(at - 1, PROLOGUE, 4))
		return JUST_PUSHED;
	/* The only other edge is "pop %rbp" before a jump, direct (0xe9) or by a register. */
	if (at[-1] != POP_RBP ||
	    (*at != 0xe9 && (*at != 0xff || ((at[1] & 0xf8) != 0xe0 && (at[1] & 0xfc) != 0x60))))
		return NO_EDGE;
	/*
	 * The byte for "pop %rbp" may only be the end of another instruction. It is taken to be a
	 * pop, and the jump a tail call, if it follows another pop or "add $N, %rsp".
	 */
	return (at[-2] & 0xf8) == 0x58 || !memcmp(at - 5, "\x48\x83\xc4", 3) ? FRAMELESS : DOUBTFUL;
}

bool edge_rule(const struct code *code, const struct extent *extent, uint64_t elf_vaddr,
	       struct ruling *ruling)
{
	struct op_cursor in = code_at(code, elf_vaddr - 5);
	uint64_t most = OP_MIN(extent->end - elf_vaddr, OP_RULE_SPAN - elf_vaddr % OP_RULE_SPAN),
		 distance = 0;
	enum edge edge = NO_EDGE;

	while (distance < most && distance + 9 <= in.left &&
	       !(edge = edge_at(in.at + 5 + distance)))
		distance++;
	ruling->until = elf_vaddr + (distance ? distance : edge == JUST_PUSHED ? 3 : 1);
	if (distance || !edge)
		return false;
	/* A walk by the frame pointer notices a record that has just been pushed. */
	ruling->rule.kind = edge == FRAMELESS	  ? OP_RULE_STEP
			    : edge == JUST_PUSHED ? OP_RULE_NONE
						  : OP_RULE_UNUSABLE;
	if (edge == FRAMELESS) {
		ruling->starts_function = true;
		ruling->rule.cfa[ruling->rule.cfa_step_count++] =
			(struct op_cfa_step){ DW_OP_breg7, 8 };
		ruling->rule.saved[ruling->rule.saved_count++] =
			(struct op_saved_register){ op_x86_64.return_address, OP_BASE_CFA, true,
						    -8 };
	}
	return true;
}
