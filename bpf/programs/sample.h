/*
 * Runs at each sample, walks the user stack, and attaches the frames to the sample. It never drops
 * the sample, but the kernel takes none while the CPU is in another tracing program, or in a system
 * call on a BPF map. In a flat profile it only looks for the innermost script frame.
 *
 * This code is built once alone (unwind.c), and once with each runtime's reader (bpf/runtimes). The
 * first hands the samples of an interpreter to that runtime's program, by a tail call. So a reader
 * is loaded only when it is needed, and a stack may cross between native and script code at will.
 *
 * Functions that are not static are verified once, apart from their callers. They can take no
 * pointers, so each looks up this CPU's workspace. Calls may nest only eight deep.
 */
#pragma once

#include "bpf/programs/sender.h"

#define FLAT_SAMPLES_PER_KEY 32
#define PF_WITHOUT_USER_STACK (0x00200000 | 0x00000010) /* Kernel threads and io_uring's. */

/* The loader gives it an entry for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct op_walk_totals);
} totals SEC(".maps");

SEC("perf_event")
int on_sample(void *context)
{
	struct workspace *space = of_this_cpu(&workspaces);
	struct op_walk_totals *sums = of_this_cpu(&totals);
	const struct op_rule_table *table = only_entry(&rules);
	struct task_struct *task = bpf_get_current_task_btf();

	if (!space || !sums || !table)
		return 1;
	if (!HAS_READER) {
		space->began_ns = bpf_ktime_get_ns();
		space->is_thinned = table->one_in > 1 && bpf_get_prandom_u32() % table->one_in;
		space->process_key = space->script.interpreter.serial = 0;
		bpf_core_read(&space->mm, sizeof space->mm, &task->mm);
		if (space->mm && !(task->flags & PF_WITHOUT_USER_STACK) &&
		    !bpf_probe_read_kernel(space->entry_registers, sizeof space->entry_registers,
					   (void *)bpf_task_pt_regs(task)))
			begin_task(space, task);
		hand_over(context, space);
	}
	space->count = space->has_miss = 0;
	space->walk.cut = OP_WHOLE;
	if (space->process_key)
		walk_task(space, table);
	if (HAS_READER) {
		finish_script();
	} else if (space->process_key) { /* The walk may have come upon an interpreter. */
		notice_interpreter();
		hand_over(context, space);
	}
	/* The process's key lets the recorder say which runtime this is, if no mapping has told. */
	if (table->depth || HAS_READER ||
	    (space->process_key && (!current_mapping(space)->file_key ||
				    bpf_get_prandom_u32() % FLAT_SAMPLES_PER_KEY == 0)))
		send(context, space);
	sums->walks += space->count != 0;
	sums->misses += space->has_miss;
	sums->cpu_ns += bpf_ktime_get_ns() - space->began_ns;
	return 1;
}
