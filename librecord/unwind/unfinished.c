#include "librecord/unwind/unfinished.h"

static struct op_cursor copy_to(uint8_t **to, struct op_cursor from)
{
	struct op_cursor copy = op_cursor_over(*to, from.left);

	if (from.left)
		memcpy(*to, from.at, from.left);
	*to += from.left;
	return copy;
}

struct op_unfinished *op_unfinished_new(struct op_process *process, const struct op_record *record,
					struct op_frame awaited, size_t room)
{
	const struct op_sample *sample = &record->sample;
	/* What follows the stack in its field shows whether the stack ended before the copy did. */
	size_t spare = sample->stack_field
			       ? OP_MIN((size_t)(sample->stack_field_end - sample->user_stack.at) -
						sample->user_stack.left,
					16)
			       : 0;
	size_t size = sizeof(struct op_unfinished) + sample->chain.left + sample->user_regs.left +
		      sample->attachment.left + sample->user_stack.left + spare;

	if (size > room)
		return NULL;
	struct op_unfinished *copy = op_resize(NULL, 1, size);
	uint8_t *to = copy->bytes;

	*copy = (struct op_unfinished){ *record, .born_ns = process->born_ns, .awaited = awaited,
					.size = size };
	op_space_copy(&copy->space, &process->space);
	copy->record.sample = (struct op_sample){ .address = sample->address,
						  .data_address = sample->data_address,
						  .user_is_32_bit = sample->user_is_32_bit };
	copy->record.sample.chain = copy_to(&to, sample->chain);
	copy->record.sample.attachment = copy_to(&to, sample->attachment);
	copy->record.sample.user_regs = copy_to(&to, sample->user_regs);
	copy->record.sample.user_stack = copy_to(&to, sample->user_stack);
	copy->record.sample.stack_field_end = to + spare;
	return copy;
}

void op_unfinished_free(struct op_unfinished *unfinished)
{
	op_space_deinit(&unfinished->space);
	free(unfinished);
}

struct op_frame op_unfinished_place(const struct op_unfinished *unfinished,
				    struct op_processes *processes, struct op_process *process,
				    uint64_t address)
{
	const struct op_record *record = &unfinished->record;
	const struct op_mapping *then = op_space_find(&unfinished->space, address);
	const struct op_mapping *now = process ? op_space_find(&process->space, address) : NULL;

	if (!then || record->time_ns < then->since_ns)
		return (struct op_frame){ 0 };
	if (now && now->since_ns <= record->time_ns &&
	    (now->object == then->object || (then->may_be_copy && !now->object)) &&
	    (!now->object || op_mapping_offset(now, address) == op_mapping_offset(then, address)))
		return op_process_place(processes, process, record, address);
	if (!then->object || then->may_be_copy)
		return (struct op_frame){ 0 };
	if (!then->object->wanted)
		op_files_keep(processes->files, then->object, record->pid, record->tid);
	return then->object->is_code_buffer
		       ? (struct op_frame){ 0 }
		       : (struct op_frame){ then->object, op_mapping_offset(then, address) };
}
