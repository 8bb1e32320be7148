#include "librecord/unwind/user_stack.h"

static struct op_user_stack from_attachment(struct op_cursor in)
{
	const struct op_walked *head = (const void *)op_take(&in, sizeof *head);

	if (!head)
		return (struct op_user_stack){ .cut = OP_CUT_OVERLOAD };
	struct op_user_stack stack = { op_take_part(&in, 8ULL * head->count), .cut = head->cut,
				       .process_key = head->process_key, .depth = head->depth };

	stack.script = op_take_part(&in, head->script_size);
	stack.miss = head->has_miss ? (const void *)op_take(&in, sizeof *stack.miss) : NULL;
	stack.was_read = head->count > 1 || in.left;
	if (in.overrun)
		return (struct op_user_stack){ .cut = OP_CUT_OVERLOAD };
	if (!stack.miss)
		return stack;
	stack.has_copy = true;
	stack.is_32_bit = stack.miss->is_32_bit;
	stack.chain = op_cursor_over(stack.miss->chain, 0);
	while (stack.chain.left < sizeof stack.miss->chain &&
	       stack.miss->chain[stack.chain.left / 8])
		stack.chain.left += 8;
	return stack;
}

struct op_user_stack op_user_stack_of(const struct op_record *record)
{
	const struct op_sample *sample = &record->sample;

	if (record->layout->has_attachments)
		return from_attachment(sample->attachment);
	struct op_user_stack stack = { .has_copy = sample->user_regs.left,
				       .is_32_bit = sample->user_is_32_bit,
				       .was_read = sample->user_stack.left,
				       .chain = sample->chain };

	while (stack.chain.left && op_take_u64(&stack.chain) != (uint64_t)PERF_CONTEXT_USER)
		;
	stack.interrupted_pc = op_take_u64(&stack.chain);
	return stack;
}

static void begin_at_miss(const struct op_user_stack *stack, const struct op_record *record,
			  const struct op_arch *arch, struct op_walk *walk)
{
	const struct op_miss *miss = stack->miss;
	struct op_cursor all = record->sample.attachment,
			 last = op_cursor_from(stack->walked, stack->walked.left - 8);

	*walk = (struct op_walk){ op_take_u64(&last) + !miss->pc_is_exact,
				  miss->known,
				  miss->copy_address,
				  miss->pc_is_exact,
				  miss->sp_is_lower_bound,
				  .arch = arch,
				  .stack = op_cursor_from(
					  all, (uint64_t)((const uint8_t *)(miss + 1) - all.at)) };
	memcpy(walk->registers, miss->registers, sizeof miss->registers);
	walk->beyond_copy = miss->is_copy_full && !walk->stack.left ? OP_CUT_OVERLOAD
			    : miss->is_copy_full		    ? OP_CUT_STACK_SIZE
								    : OP_CUT_NO_STACK;
}

bool op_user_stack_begin(const struct op_user_stack *stack, const struct op_record *record,
			 const struct op_arch *arch, enum op_cut cut_short, struct op_walk *walk)
{
	const struct op_sample *sample = &record->sample;

	if (stack->miss)
		begin_at_miss(stack, record, arch, walk);
	else if (!op_walk_begin(walk, arch, record->layout->user_regs_mask, sample->user_regs,
				sample->user_stack))
		return false;
	else if (!sample->user_stack.left ||
		 sample->user_stack.at + sample->user_stack.left + 8 < sample->stack_field_end)
		walk->beyond_copy = OP_CUT_NO_STACK;
	if (record->misc & OP_MISC_SHORTENED)
		walk->beyond_copy = cut_short;
	return true;
}
