#include "tools/opscope-cfi/trampolines.h"

#include <dwarf.h>

#define MOST_LANDING_BYTES 256
#define PATTERN(bytes) bytes, sizeof(bytes) - 1

/* Each pattern has the entry at the offset `at`. */
static const struct {
	uint16_t machine;
	const char *bytes;
	size_t size, at;
} entries[] = {
	/* glibc's makecontext: mov %rbx, %rsp; mov (%rsp), %rdi; with endbr64 and without. */
	{ EM_X86_64, PATTERN("\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), 0 },
	{ EM_X86_64, PATTERN("\x48\x89\xdc\x48\x8b\x3c\x24\x48\x85\xff"), 0 },
	/* Boost.Context: push %rbp; jmp *%rbx; and then the entry, which is xor %rdi, %rdi. */
	{ EM_X86_64, PATTERN("\x55\xff\xe3\x48\x31\xff\xe8"), 3 },
	{ EM_X86_64, PATTERN("\x55\xff\xe3\xf3\x0f\x1e\xfa\x48\x31\xff\xe8"), 3 },
};

/* The kernel's frame has the registers at fixed places above the stack pointer. */
bool signal_trampoline_rule(const struct code *code, uint64_t file_offset, struct op_rule *rule)
{
	const uint64_t sigreturn = 0xd4000001d2801168; /* mov x8, #139; svc #0 */
	const int32_t registers_at = 128 + 176 + 8;    /* siginfo, ucontext's head, fault address */
	bool found = false;

	/* The handler returns to the first instruction, so its caller is looked up one before. */
	for (uint64_t at = file_offset / 4 * 4 - 4;
	     code->layout.machine == EM_AARCH64 && at != file_offset / 4 * 4 + 8; at += 4) {
		struct op_cursor in = op_cursor_from(code->bytes, at);

		found |= op_take_u64(&in) == sigreturn;
	}
	if (!found)
		return false;
	rule->kind = OP_RULE_SIGNAL;
	rule->cfa[rule->cfa_step_count++] = (struct op_cfa_step){ DW_OP_breg31, 0 };
	for (uint8_t number = 0; number < OP_REGISTER_COUNT; number++)
		rule->saved[rule->saved_count++] =
			(struct op_saved_register){ number, OP_BASE_CFA, true,
						    registers_at + 8 * number };
	return true;
}

uint64_t find_coroutine_entry(const struct code *code, uint64_t from, uint64_t to)
{
	uint64_t first = UINT64_MAX;

	for (size_t i = 0; i < OP_LEN(entries); i++) {
		struct op_cursor in = op_cursor_from(code->bytes, from - entries[i].at);
		const uint8_t *found =
			in.left && entries[i].machine == code->layout.machine
				? memmem(in.at, OP_MIN(in.left, to - from + entries[i].size),
					 entries[i].bytes, entries[i].size)
				: NULL;

		if (found)
			first = OP_MIN(first, from + (uint64_t)(found - in.at));
	}
	return first;
}

static bool is_call(struct op_cursor bytes, uint64_t offset)
{
	struct op_cursor in = op_cursor_from(bytes, offset);

	return in.left >= 5 && in.at[0] == 0xe8 && (in.at[4] == 0 || in.at[4] == 0xff);
}

/*
 * Each of libgcc's functions that land an exception ends by loading the stack pointer from rcx. The
 * second call before that overwrites the function's own frame.
 */
struct offsets find_landing(const struct code *code, uint64_t from, uint64_t to)
{
	static const char ending[] =
		"\x48\x8b\x6d\x00\x48\x89\xcc"; /* mov (%rbp), %rbp; mov %rcx, %rsp */
	const uint64_t ending_bytes =
		sizeof ending - 1 + 3; /* With the jump or return that follows. */
	uint64_t first = from - OP_MIN(from, ending_bytes - 1);
	struct op_cursor in = op_cursor_from(code->bytes, first);
	const uint8_t *found =
		in.left && code->layout.machine == EM_X86_64
			? memmem(in.at, OP_MIN(in.left, to - first + MOST_LANDING_BYTES), ending,
				 sizeof ending - 1)
			: NULL;

	if (!found)
		return (struct offsets){ UINT64_MAX, UINT64_MAX };
	uint64_t end = first + (uint64_t)(found - in.at), start = end;

	for (unsigned calls = 0; calls < 2 && start && end - start < MOST_LANDING_BYTES;)
		calls += is_call(code->bytes, --start);
	return (struct offsets){ start, end + ending_bytes };
}
