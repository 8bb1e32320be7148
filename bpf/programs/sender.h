/* Writes what a walk has found as the sample's attachment (walked.h). */
#pragma once

#include "bpf/programs/walker.h"

static long add_root(__u32 round, void *unused)
{
	(void)unused;
	LOOK_UP_MAPS;
	__u32 number = space->count - OP_ROOT_FRAMES + round;

	if (number < space->depth || number >= space->count)
		return 0;
	*(__u64 *)out_at(space, space->size) = space->roots[masked(number, OP_ROOT_FRAMES)];
	space->size += 8;
	return 0;
}

static long add_to_chain(__u32 round, void *unused)
{
	(void)unused;
	LOOK_UP_MAPS;
	struct op_miss *miss = out_at(space, space->size);
	uint64_t *record = space->walk.values;

	if (space->is_32_bit || bpf_probe_read_user(record, 16, (void *)record[0]))
		record[1] = 0;
	miss->chain[masked(round, OP_CHAINED_FRAMES)] = record[1];
	return !record[1];
}

static __always_inline struct op_miss *miss_of(struct workspace *space)
{
	return out_at(space, ((struct op_walked *)space->out)->size_without_stack -
				     sizeof(struct op_miss));
}

/* The stack is copied a page at a time, so that one unreadable page only ends the copy. */
static long copy_page(__u32 round, void *unused)
{
	(void)round, (void)unused;
	LOOK_UP_MAPS;
	struct op_walked *head = (void *)space->out;
	__u64 copied = space->size - head->size_without_stack,
	      address = space->walk.stack_address + copied;
	__u64 size = PAGE - address % PAGE, left = table->stack_bytes - copied;

	left = left < OP_MOST_ATTACHED - space->size ? left : OP_MOST_ATTACHED - space->size;
	size = size < left ? size : left;
	miss_of(space)->is_copy_full = !size;
	if (!size || bpf_probe_read_user(&space->out[masked(space->size, OUT_BYTES)],
					 masked(size - 1, PAGE) + 1, (void *)address))
		return 1;
	space->size += size;
	return 0;
}

__noinline int add_miss(void)
{
	LOOK_UP_MAPS;
	struct op_walk *walk = &space->walk;
	struct op_miss *miss = out_at(space, space->size);
	__u64 address = op_walk_address(walk);

	miss->file_key = miss->generated_key = 0;
	if (!space->is_32_bit && choose_mapping(address)) {
		const struct op_kernel_mapping *mapping = current_mapping(space);

		miss->file_key = mapping->file_key;
		miss->file_offset = address - mapping->start + mapping->file_offset;
		miss->file_check = mapping->file_check;
		miss->generated_key = generated_key(space, address);
	}
	for (int i = 0; i < OP_REGISTER_COUNT; i++)
		miss->registers[i] = walk->registers[i];
	miss->known = walk->known & OP_BITS(0, OP_REGISTER_COUNT - 1);
	miss->pc_is_exact = walk->pc_is_exact;
	miss->sp_is_lower_bound = walk->sp_is_lower_bound;
	miss->is_32_bit = space->is_32_bit;
	miss->stops_at_generated =
		HAS_READER && space->script.interpreter.frames == OP_ON_STACK_WITHOUT_POINTERS;
	walk->values[0] = walk->registers[ARCH->fp];
	bpf_loop(OP_CHAINED_FRAMES, add_to_chain, NULL, 0);
	((struct op_walked *)space->out)->size_without_stack = space->size += sizeof *miss;
	if (!space->is_32_bit)
		walk->stack_address = walk->registers[ARCH->sp];
	/* A thread that faults on a new page of its stack has nothing there yet. */
	miss->copy_address = walk->stack_address;
	if (bpf_probe_read_user(walk->values, 1, (void *)walk->stack_address))
		miss->copy_address = walk->stack_address =
			(walk->stack_address | (table->page_size - 1)) + 1;
	bpf_loop(OUT_BYTES / PAGE + 2, copy_page, NULL, 0);
	return 0;
}

/* Appends the script frames and their definitions to the output, and returns their size. */
__noinline int add_script(void)
{
	struct workspace *space = of_this_cpu(&workspaces);

	if (!space)
		return 0;
	struct script_space *script = &space->script;
	__u64 size = sizeof script->head + script->head.count * sizeof *script->frames,
	      at = space->size, defined = script->defined,
	      most = OP_MOST_ATTACHED - sizeof(struct op_miss);

	barrier_var(size);
	barrier_var(defined);
	if (size > sizeof script->head + sizeof script->frames ||
	    at > OUT_BYTES - sizeof script->head - sizeof script->frames)
		return 0;
	script->head.interpreter = script->interpreter.serial;
	bpf_probe_read_kernel(&space->out[at], size, &script->head);
	at += size;
	barrier_var(at);
	/* Without its definition, a frame is only shown as unknown. */
	if (at + defined > most || at > OUT_BYTES - OP_MOST_DEFINED || defined > OP_MOST_DEFINED)
		defined = 0;
	else
		bpf_probe_read_kernel(&space->out[at], defined, script->definitions);
	space->size += size + defined;
	return (int)(size + defined);
}

/* Completes the attachment in `out`, and sets `size`. */
static __always_inline void finish_attachment(struct workspace *space)
{
	struct op_walked *head = (void *)space->out;

	space->size =
		sizeof *head + 8ULL * (space->count < space->depth ? space->count : space->depth);
	if (space->count > space->depth)
		bpf_loop(OP_ROOT_FRAMES, add_root, NULL, 0);
	*head = (struct op_walked){ .count = (space->size - sizeof *head) / 8,
				    space->walk.cut,
				    space->has_miss,
				    space->thread.process_key,
				    .depth = space->depth };
	if (HAS_READER)
		head->script_size = add_script();
	head->size_without_stack = space->size;
	if (space->has_miss)
		add_miss();
}
