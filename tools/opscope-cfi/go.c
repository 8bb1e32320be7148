#include "tools/opscope-cfi/go.h"

#include <dwarf.h>

static bool is_one_of(const char *name, const char *const *names)
{
	while (*names && strcmp(name, *names) != 0)
		names++;
	return *names;
}

static enum op_rule_kind kind_of(const struct code *code, const struct op_go_function *function,
				 bool has_frame)
{
	/* These start afresh at the top of the thread's own stack, and never return. */
	static const char *const entries[] = { "runtime.mcall", "runtime.morestack", NULL };
	/* These make a call on the thread's own stack. On x86-64 they leave rbp alone. */
	static const char *const visitors[] = { "runtime.asmcgocall",
						"runtime.systemstack",
						"runtime.nanotime1",
						"runtime.walltime",
						"runtime.walltime1",
						"time.now",
						NULL };

	if (function->is_outermost || is_one_of(function->name, entries))
		return OP_RULE_OUTERMOST;
	if (!function->switches_stack)
		return OP_RULE_STEP;
	if (code->layout.machine != EM_X86_64 || !is_one_of(function->name, visitors))
		return OP_RULE_SWITCH;
	return has_frame ? OP_RULE_SWITCH_BACK : OP_RULE_SWITCH_PAST;
}

/* Before Go 1.21 a function makes its frame first, and then saves rbp with this instruction. */
static bool is_saving_frame_pointer(const struct code *code, uint64_t elf_vaddr)
{
	struct op_cursor in = code_at(code, elf_vaddr);
	uint32_t first = op_take_u32(&in);

	return first == 0x246c8948 || first == 0x24ac8948; /* mov %rbp, N(%rsp) */
}

bool go_rule(const struct code *code, const struct op_go_table *table, uint64_t elf_vaddr,
	     struct ruling *ruling)
{
	const struct op_arch *arch = code->arch;
	struct op_rule *rule = &ruling->rule;
	struct op_go_function function;
	int64_t size;

	if (!op_go_function_find(table, elf_vaddr, &function) ||
	    !op_go_frame_size(table, &function, elf_vaddr, &size, &ruling->until) || size < 0 ||
	    size > INT32_MAX / 2)
		return false;
	int32_t word = arch->word, moved = (int32_t)size;

	ruling->starts_function = elf_vaddr == function.start;
	rule->kind = (uint8_t)kind_of(code, &function, moved);
	rule->cfa[rule->cfa_step_count++] =
		(struct op_cfa_step){ (uint8_t)(DW_OP_breg0 + arch->sp),
				      arch->has_link_register ? moved : moved + word };
	if (!arch->has_link_register || moved)
		rule->saved[rule->saved_count++] =
			(struct op_saved_register){ arch->return_address, OP_BASE_CFA, true,
						    arch->has_link_register ? -moved : -word };
	if (code->layout.machine != EM_X86_64 || !moved)
		return true;
	if (is_saving_frame_pointer(code, elf_vaddr))
		ruling->until = elf_vaddr + 1;
	else
		rule->saved[rule->saved_count++] =
			(struct op_saved_register){ arch->fp, OP_BASE_CFA, true, -2 * word };
	return true;
}
