/*
 * The hooks of the events wait and sync. One hook runs as a thread gets a CPU again. The kernel's
 * own counts then tell how long it slept, and how long it was in the run queue. Its stack has not
 * changed meanwhile, so that is taken only now, when the length is known.
 */
#pragma once

#include "bpf/resources/reasons.h"

#define KERNEL_STACK_BYTES (32 << 10)
#define DATA_SYNC_FLAG 010000 /* O_DSYNC, which O_SYNC includes. */
#define KERNEL_DEPTH 64

struct rq {
	__u64 clock_pelt;
	unsigned long lost_idle_time;
} RELOCATED;

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	__u64 throttled_clock_pelt, throttled_clock_pelt_time, throttled_clock_self_time;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
	__u64 sum_exec_runtime;
} RELOCATED;

struct sched_info {
	unsigned long long run_delay;
} RELOCATED;

struct task_struct___waiting {
	unsigned __state;
	void *stack;
	struct sched_entity se;
	struct sched_info sched_info;
	unsigned long min_flt, nvcsw;
} RELOCATED;

static __always_inline bool can_throttle(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

/* Returns for how long the thread's cgroup has been throttled on its CPU, in all. */
static __always_inline __u64 throttled_ns_of(struct task_struct___waiting *task)
{
	if (bpf_core_field_exists(((struct cfs_rq *)0)->throttled_clock_self_time))
		return task->se.cfs_rq->throttled_clock_self_time;
	return can_throttle() ? task->se.cfs_rq->throttled_clock_pelt_time : 0;
}

static __always_inline __u64 cfs_queue_of(struct task_struct___waiting *task)
{
	return can_throttle() ? (__u64)task->se.cfs_rq : 0;
}

/* If the thread has moved to another CPU, only the start of the last throttling there is known. */
static __always_inline bool was_throttled(struct task_struct___waiting *task,
					  const struct watched *thread, __u64 queued_ns)
{
	if (!can_throttle() || !throttled_ns_of(task))
		return false;
	if (thread->cfs_queue == cfs_queue_of(task))
		return throttled_ns_of(task) - thread->throttled_ns > queued_ns / 2;
	struct cfs_rq *queue = task->se.cfs_rq;

	return queue->rq->clock_pelt - queue->rq->lost_idle_time - queue->throttled_clock_pelt <=
	       2 * queued_ns;
}

static __always_inline __u64 queued_ns_of(struct task_struct___waiting *task)
{
	return bpf_core_field_exists(task->sched_info.run_delay) ? task->sched_info.run_delay : 0;
}

/* Notes the kernel's counts, from which the thread's next wait will be measured. */
static __always_inline void note_counts(const struct op_resource_state *state,
					struct task_struct___waiting *task, struct watched *thread,
					__u64 off_ns)
{
	thread->resumed_ns = off_ns;
	thread->sleeps = task->nvcsw;
	thread->queued_ns = queued_ns_of(task);
	thread->cfs_queue = cfs_queue_of(task);
	thread->throttled_ns = throttled_ns_of(task);
	thread->epoch = state->epoch;
	thread->waker[0] = 0;
}

static __always_inline void start_counting(const struct op_resource_state *state,
					   struct task_struct___waiting *task,
					   struct watched *thread)
{
	thread->counted_ns = bpf_ktime_get_ns() - task->se.sum_exec_runtime;
	note_counts(state, task, thread, thread->counted_ns);
	thread->sleeps -= task->__state != 0; /* The sleep that it is in has been counted. */
}

/* The kernel's frames tell little of the other sleeps, and take long to find. */
static __always_inline bool needs_kernel_frames(int reason)
{
	return reason == OP_REASON_DISK || reason == OP_REASON_OTHER;
}

/* Two lists of the current thread's kernel frames. They lie in `chunk`, which is free as yet. */
struct kernel_stacks {
	__u64 whole[KERNEL_DEPTH], unscheduled[KERNEL_DEPTH];
	__u64 whole_count, unscheduled_count, common;
};

static long match_outer_frame(__u32 round, void *unused)
{
	(void)unused;
	struct workspace *space = of_this_cpu(&workspaces);

	if (!space)
		return 1;
	struct kernel_stacks *stacks = (void *)space->chunk;

	if (round >= stacks->whole_count || round >= stacks->unscheduled_count ||
	    stacks->whole[masked(stacks->whole_count - 1 - round, KERNEL_DEPTH)] !=
		    stacks->unscheduled[masked(stacks->unscheduled_count - 1 - round,
					       KERNEL_DEPTH)])
		return 1;
	stacks->common++;
	return 0;
}

static __always_inline __u64 frame_count(long size)
{
	return size > 0 ? (__u64)size >> 3 : 0;
}

/*
 * The stack starts with this program's frames, and then the scheduler's. One helper leaves out the
 * latter, so the frames that matter are the outer ones on which the two agree.
 */
static __always_inline void add_kernel_frames(void *context, struct workspace *space)
{
	struct kernel_stacks *stacks = (void *)space->chunk;

	stacks->whole_count =
		frame_count(bpf_get_stack(context, stacks->whole, sizeof stacks->whole, 0));
	stacks->unscheduled_count = frame_count(bpf_get_task_stack(
		bpf_get_current_task_btf(), stacks->unscheduled, sizeof stacks->unscheduled, 0));
	stacks->common = 0;
	bpf_loop(KERNEL_DEPTH, match_outer_frame, NULL, 0);
	if (stacks->common > OP_MOST_KERNEL_FRAMES)
		return;
	space->sample.head.kernel_frames = stacks->common;
	bpf_probe_read_kernel(
		space->sample.kernel, sizeof space->sample.kernel,
		&stacks->whole[masked(stacks->whole_count - stacks->common, KERNEL_DEPTH)]);
}

/* An interrupt runs on a stack of its own, or else has stopped a thread outside any call. */
static __always_inline bool is_in_own_call(struct task_struct *task, const void *context)
{
	__u64 stack = (__u64)BPF_CORE_READ((struct task_struct___waiting *)task, stack),
	      pointer = (__u64)context, here;

	bpf_probe_read_kernel(&here, sizeof here, &pointer); /* The verifier then sees a number. */
	return !(task->flags & PF_WITHOUT_USER_STACK) && here - stack < KERNEL_STACK_BYTES &&
	       call_of(task) < OP_KNOWN_CALLS;
}

/* It is attached only while switches are few. */
SEC("tp_btf/sched_waking")
int waker_on_wake(__u64 *arguments)
{
	BEGIN_HOOK(OP_WAKER_HOOKS);
	struct task_struct *waker = bpf_get_current_task_btf();
	struct watched *thread =
		is_in_own_call(waker, arguments) ? watched_of(state, (void *)arguments[0]) : NULL;

	if (thread)
		bpf_core_read(thread->waker, sizeof thread->waker,
			      &((struct task_struct___identity *)waker->group_leader)->comm);
	return 0;
}

static __always_inline enum op_pace_class class_of(int reason)
{
	return reason == OP_REASON_IDLE	   ? OP_PACE_IDLE
	       : reason == OP_REASON_TIMER ? OP_PACE_TIMERS
	       : reason == OP_PARKED	   ? OP_PACE_PARKED
					   : OP_PACE_WAITS;
}

static __always_inline struct file___open *file_of_call(struct task_struct *task)
{
	return file_at((__u64)BPF_CORE_READ((struct task_struct___io *)task, files),
		       entry_register(task, FIRST_WORD));
}

/*
 * Adds a wait to the thread's syncs, if it was in one. Returns the sample's weight, or 0. One sync
 * may sleep several times, and it is taken to be the same until the thread writes again, or turns
 * to another file.
 */
static __always_inline __u64 count_sync(const struct op_resource_state *state,
					struct task_struct *task, struct watched *thread,
					__u64 whole_ns)
{
	enum op_call_kind call = call_kind_of(state, task);

	if (call != OP_CALL_SYNC && call != OP_CALL_SYNC_MANY && call != OP_CALL_WRITE)
		return 0;
	struct file___open *file = file_of_call(task);

	if (call == OP_CALL_WRITE && !(BPF_CORE_READ(file, f_flags) & DATA_SYNC_FLAG))
		return 0;
	__u64 key = mix(mix(mix(call, (__u64)file), ((struct task_struct___io *)task)->ioac.syscw),
			((struct task_struct___waiting *)task)->min_flt);

	thread->syncs += key != thread->sync_key;
	thread->sync_key = key;
	return choose(OP_PACE_SYNCS, 0, scaled(state, OP_SWITCH_HOOKS, whole_ns));
}

__noinline int reason_of_current(void)
{
	const struct op_resource_state *state = only_entry(&resource_state);
	struct op_sleep sleep = { 0 };

	if (!state)
		return 0;
	describe_sleep(state, bpf_get_current_task_btf(), &sleep);
	sleep.has_polled = true;
	if (op_polled_address(&sleep))
		bpf_probe_read_user(sleep.polled, sizeof sleep.polled,
				    (void *)op_polled_address(&sleep));
	return reason_for(&sleep);
}

/* Fills in the head's reasons and weights, for a wait that ended after `whole_ns`. */
static __always_inline void choose_waits(const struct op_resource_state *state,
					 struct task_struct___waiting *task, struct watched *thread,
					 __u64 whole_ns, struct op_resource_head *head)
{
	__u32 shift = state->paces[OP_PACE_WAITS].shift;
	bool has_slept = task->nvcsw != thread->sleeps;
	__u64 queued_ns = ahead_ns(queued_ns_of(task), thread->queued_ns);

	/* The off time also has what interrupts and the hypervisor took while the thread ran. */
	if (queued_ns > whole_ns ||
	    (!has_slept && !bpf_core_field_exists(task->sched_info.run_delay)))
		queued_ns = whole_ns;
	__u64 weight = has_slept ? weigh(&thread->sleep, whole_ns - queued_ns, shift) : 0;

	if (weight) {
		head->reason = reason_of_current();
		head->weight = choose(class_of(head->reason), head->reason,
				      scaled(state, OP_SWITCH_HOOKS, weight));
	}
	weight = weigh(&thread->queue, queued_ns, shift);
	if (weight) {
		head->second_reason = was_throttled(task, thread, queued_ns) ? OP_REASON_THROTTLED
									     : OP_REASON_RUN_QUEUE;
		head->second_weight = choose(OP_PACE_WAITS, head->second_reason,
					     scaled(state, OP_SWITCH_HOOKS, weight));
	}
}

/* Runs on a thread that has just been given a CPU. A wait in a sync may be a sample of both. */
static __always_inline int resume(void *context, void *unwinder)
{
	BEGIN_HOOK(OP_SWITCH_HOOKS);
	struct task_struct *task = bpf_get_current_task_btf();
	struct task_struct___waiting *counts = (void *)task;
	struct watched *thread = task->flags & PF_EXITING ? NULL : watched_of(state, task);

	if (!thread)
		return 0;
	struct op_resource_head head = { .resource = OP_WAITS };
	__u64 off_ns = bpf_ktime_get_ns() - counts->se.sum_exec_runtime;
	__u64 from_ns = __sync_lock_test_and_set(&thread->counted_ns, off_ns);

	if (thread->epoch == state->epoch && watches(state, OP_WAITS))
		choose_waits(state, counts, thread, ahead_ns(off_ns, from_ns), &head);
	if (thread->epoch == state->epoch && watches(state, OP_SYNCS) &&
	    counts->nvcsw != thread->sleeps)
		head.sync_weight =
			count_sync(state, task, thread, ahead_ns(off_ns, thread->resumed_ns));
	__builtin_memcpy(head.waker, thread->waker, sizeof head.waker);
	note_counts(state, counts, thread, off_ns);
	if (!head.weight && !head.second_weight && !head.sync_weight)
		return 0;
	if (head.sync_weight) {
		head.syncs = scaled(state, OP_SWITCH_HOOKS, thread->syncs);
		thread->syncs = 0;
	}
	struct workspace *space = begin_sample(state, &head);

	if (space && head.weight && needs_kernel_frames(head.reason))
		add_kernel_frames(context, space);
	if (space && head.sync_weight && call_kind_of(state, task) != OP_CALL_SYNC_MANY) {
		struct file___open *file = file_of_call(task);

		name_file((__u64)BPF_CORE_READ(file, f_mapping, host));
	}
	return finish_sample(context, unwinder, space);
}

/* Linux 6.16 has this tracepoint. Its argument says whether there was a switch. */
SEC("raw_tp/sched_exit_tp")
int switch_at_tracepoint(struct bpf_raw_tracepoint_args *context)
{
	return (__u8)context->args[0] ? resume(context, &tracepoint_unwinder) : 0;
}

/* On older kernels the loader puts this on finish_task_switch. */
SEC("kprobe")
int switch_at_kprobe(void *context)
{
	return resume(context, &kprobe_unwinder);
}
