/* The end of sample.h, in the kernel. The loader chooses one of the two programs. */
#pragma once

#include "bpf/programs/resource_ring.h"

#define FLAT_SAMPLES_PER_KEY 32
#define MOST_RESOURCE_WALK_NS 200000 /* A hook may run with interrupts off. */

/* The loader gives it an entry for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct op_walk_totals);
} totals SEC(".maps");

/* Holds the program of each runtime that has been met. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, OP_RUNTIME_COUNT);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} readers SEC(".maps");

/* This returns only if the process has no interpreter. */
static __always_inline void hand_over(void *context, struct workspace *space)
{
	if (!HAS_READER && space->script.interpreter.serial)
		bpf_tail_call(context, &readers, space->script.interpreter.runtime);
}

/* It does not return if a reader takes the sample over. */
static __always_inline void walk_current(void *context, struct workspace *space,
					 const struct op_rule_table *table, bool is_resource)
{
	struct task_struct *task = bpf_get_current_task_btf();

	if (HAS_READER) {
		read_script_thread(task, &space->thread);
	} else {
		space->began_ns = bpf_ktime_get_ns();
		space->is_thinned =
			!is_resource && table->one_in > 1 && bpf_get_prandom_u32() % table->one_in;
		space->script.interpreter.serial = 0;
		read_thread(task, &space->thread);
		if (space->thread.process_key)
			begin_task(space, version_of_mappings((void *)space->thread.mm,
							      space->thread.process_key));
	}
	hand_over(context, space);
	walk_thread(space, table, is_resource ? MOST_RESOURCE_WALK_NS : table->most_ns);
	hand_over(context, space);
}

static __always_inline void count_walk(const struct workspace *space)
{
	struct op_walk_totals *sums = of_this_cpu(&totals);

	if (!sums)
		return;
	sums->walks += space->count != 0;
	sums->misses += space->has_miss;
	sums->cpu_ns += bpf_ktime_get_ns() - space->began_ns;
}

/* Gives up the copy of the stack, and returns the size that is left. */
static __always_inline __u64 leave_copy_out(struct workspace *space)
{
	miss_of(space)->is_copy_full = true;
	return masked(((struct op_walked *)space->out)->size_without_stack, OUT_BYTES);
}

static __always_inline void attach(void *context, struct workspace *space)
{
	finish_attachment(space);
	/* If the ring has no room for the stack, the recorder can still learn the rule. */
	if (bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, space->out,
				  masked(space->size, OUT_BYTES) & ~7) &&
	    space->has_miss)
		bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, space->out,
				      leave_copy_out(space));
}

/*
 * Runs at each sample of a perf event. It never drops the sample, but the kernel takes none while
 * the CPU is in a kprobe's program, or in a system call on a BPF map.
 */
SEC("perf_event")
int on_sample(void *context)
{
	struct workspace *space = of_this_cpu(&workspaces);
	const struct op_rule_table *table = only_entry(&rules);

	if (!space || !table)
		return 1;
	walk_current(context, space, table, false);
	/* The process's key lets the recorder say which runtime this is, if no mapping has told. */
	if (table->depth || HAS_READER ||
	    (space->thread.process_key && (!current_mapping(space)->file_key ||
					   bpf_get_prandom_u32() % FLAT_SAMPLES_PER_KEY == 0)))
		attach(context, space);
	count_walk(space);
	return 1;
}

/* A hook of bpf/resources takes the workspace, describes a sample there, and calls this. */
SEC("raw_tp")
int on_resource(void *context)
{
	struct workspace *space = of_this_cpu(&workspaces);
	const struct op_rule_table *table = only_entry(&rules);

	if (!space || !table)
		return 0;
	struct op_resource_head *head = &space->sample.head;

	walk_current(context, space, table, true);
	finish_attachment(space);
	if (!put_in_ring(head, sizeof space->sample + (masked(space->size, OUT_BYTES) & ~7)) &&
	    !(space->has_miss && put_in_ring(head, sizeof space->sample + leave_copy_out(space))))
		send_head(head);
	count_walk(space);
	*(volatile __u64 *)&space->is_taken = 0;
	return 0;
}
