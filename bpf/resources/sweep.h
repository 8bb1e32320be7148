/* The programs that user space runs: the sweep over all threads, and its questions. */
#pragma once

#include "bpf/programs/task_iterator.h"
#include "bpf/resources/growth.h"
#include "bpf/resources/waiting.h"

#define LEAST_SWEPT_NS 20000000 /* A younger wait will probably end before its stack is read. */

struct task_struct___swept {
	unsigned long nvcsw, nivcsw;
	int on_cpu;
} RELOCATED;

/* One thread at a time sweeps and asks, so this needs no lock. */
struct scratch {
	struct op_swept swept;
	bool is_unsent;
	struct tree_node node;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct scratch);
} scratch SEC(".maps");

/* Returns how often the thread has left a CPU, plus one, or 0 if it is on one now. */
static __always_inline __u64 switches_of(struct task_struct___swept *task)
{
	if (bpf_core_field_exists(task->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu))
		return 0;
	return BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw) + 1;
}

/* Takes the part of the thread's wait that has not been counted, and describes it. */
static __always_inline void claim_wait(const struct op_resource_state *state,
				       struct task_struct *task, struct watched *thread,
				       struct op_swept *out)
{
	struct op_resource_head *head = &out->head;
	struct task_struct___waiting *counts = (void *)task;
	__u64 from_ns = thread->counted_ns, off_ns = head->time_ns - counts->se.sum_exec_runtime;
	bool is_asleep = counts->__state;

	out->switches = switches_of((void *)task);
	if (thread->epoch != state->epoch) {
		start_counting(state, counts, thread);
		return;
	}
	out->age_ns = ahead_ns(off_ns, thread->resumed_ns);
	/* A thread that has slept and is ready again is about to run. */
	if (!out->switches || out->age_ns < LEAST_SWEPT_NS || from_ns > off_ns ||
	    (!is_asleep && counts->nvcsw != thread->sleeps) ||
	    __sync_val_compare_and_swap(&thread->counted_ns, from_ns, off_ns) != from_ns)
		return;
	__u64 weight = scaled(state, OP_SWITCH_HOOKS, off_ns - from_ns);

	if (is_asleep) {
		describe_sleep(state, task, &out->sleep);
		head->reason = reason_for(&out->sleep);
		head->weight = weight;
	} else {
		thread->queued_ns += off_ns - from_ns;
		head->second_reason = can_throttle() && counts->se.cfs_rq->throttle_count
					      ? OP_REASON_THROTTLED
					      : OP_REASON_RUN_QUEUE;
		head->second_weight = weight;
	}
	if (needs_kernel_frames(head->reason))
		head->kernel_frames =
			frame_count(bpf_get_task_stack(task, out->kernel, sizeof out->kernel, 0));
	read_thread(task, &out->thread);
	read_script_thread(task, &out->thread);
}

/* Lists each process's main thread, and each other thread that has a wait to report. */
SEC("iter/task")
int sweep(struct bpf_iter__task *context)
{
	struct op_resource_state *state = only_entry(&resource_state);
	struct scratch *room = only_entry(&scratch);
	struct task_struct *task = context->task;

	if (!state || !room || !task || !task->mm)
		return 0;
	if (state->followed_pid && local_id(state, task->group_leader) == state->followed_pid)
		bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	struct watched *thread = watched_of(state, task);
	struct op_swept *out = &room->swept;

	if (!thread)
		return 0;
	/* If the reader's buffer was full, this runs again for the same thread. */
	if (!room->is_unsent || out->task != (__u64)task) {
		out->head = (struct op_resource_head){ .resource = OP_WAITS };
		identify(state, task, &out->head);
		out->task = (__u64)task;
		out->levels = levels_of(state, task->mm);
		if (watches(state, OP_WAITS) && state->scales[OP_SWITCH_HOOKS])
			claim_wait(state, task, thread, out);
	}
	room->is_unsent =
		(task->pid == task->tgid || out->head.weight || out->head.second_weight) &&
		bpf_seq_write(context->meta->seq, out, sizeof *out);
	return 0;
}

/* The first argument is an enum op_question. */
SEC("raw_tp")
int answer(struct bpf_raw_tracepoint_args *context)
{
	struct op_resource_state *state = only_entry(&resource_state);
	struct scratch *room = only_entry(&scratch);
	__u64 question = context->args[0], first = context->args[1], second = context->args[2];

	if (!state || !room)
		return 0;
	if (question == OP_ASK_MAPPING)
		return find_mapping((void *)first, second, state->page_size, &room->node,
				    &state->found_mapping);
	if (question == OP_ASK_REASON)
		return reason_for(&state->asked_sleep);
	if (question == OP_ASK_TO_FREEZE || question == OP_ASK_TO_THAW)
		return bpf_loop(TOKEN_BUCKETS, freeze_bucket, &(bool){ question == OP_ASK_TO_THAW },
				0);
	if (question == OP_ASK_SWITCHES)
		return switches_of((void *)first) == second;
	struct pid *pid =
		BPF_CORE_READ((struct task_struct___identity *)bpf_get_current_task(), thread_pid);

	state->pid_level = BPF_CORE_READ(pid, level);
	struct upid *number =
		(void *)pid->numbers + state->pid_level * bpf_core_type_size(struct upid);

	state->pid_namespace = (__u64)BPF_CORE_READ(number, ns);
	return 1;
}
