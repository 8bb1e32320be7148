/*
 * The hooks of the events wait and sync. A switch only notes the time. A thread's stack does not
 * change while it waits, so it is taken when the thread runs again, and the length is known.
 */
#pragma once

#include "bpf/resources/reasons.h"

#define TASK_UNINTERRUPTIBLE 2
#define TASK_WAKING 0x200
#define KERNEL_STACK_BYTES (32 << 10)
#define DATA_SYNC_FLAG 010000 /* O_DSYNC, which O_SYNC includes. */
#define LEAST_NS_FOR_WAKER 100000

struct rq {
	__u64 clock_pelt;
	unsigned long lost_idle_time;
} RELOCATED;

struct cfs_rq {
	struct rq *rq;
	int throttle_count;
	__u64 throttled_clock_pelt;
} RELOCATED;

struct sched_entity {
	struct cfs_rq *cfs_rq;
} RELOCATED;

struct task_struct___waiting {
	unsigned __state;
	unsigned in_iowait : 1;
	void *stack;
	struct sched_entity se;
	unsigned long min_flt;
} RELOCATED;

static __always_inline bool can_throttle(void)
{
	return bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count);
}

static __always_inline bool is_throttled(struct task_struct *task)
{
	return can_throttle() && ((struct task_struct___waiting *)task)->se.cfs_rq->throttle_count;
}

/* A thread that is already in the queue is not told when its cgroup is throttled. */
static __always_inline bool was_throttled_within(struct task_struct *task, __u64 span_ns)
{
	if (!can_throttle())
		return false;
	struct cfs_rq *queue = ((struct task_struct___waiting *)task)->se.cfs_rq;
	__u64 then = queue->throttled_clock_pelt;

	return then && queue->rq->clock_pelt - queue->rq->lost_idle_time - then <= span_ns;
}

static __always_inline void begin_wait(struct watched *thread, struct task_struct *task,
				       bool is_preempted, __u64 now_ns)
{
	struct task_struct___waiting *fields = (void *)task;
	unsigned state = is_preempted ? 0 : fields->__state & ~TASK_WAKING;

	thread->counted_ns = thread->left_ns = now_ns;
	thread->woken_ns = state ? 0 : now_ns;
	thread->is_throttled = !state && is_throttled(task);
	thread->is_deep = state & TASK_UNINTERRUPTIBLE;
	thread->is_io = state && BPF_CORE_READ_BITFIELD(fields, in_iowait);
	thread->waker[0] = 0;
}

/* Returns how much of the wait since `from_ns` was sleep. The rest was a wait for a CPU. */
static __always_inline __u64 sleep_part(const struct watched *thread, __u64 from_ns, __u64 now_ns)
{
	__u64 until_ns = thread->woken_ns && thread->woken_ns < now_ns ? thread->woken_ns : now_ns;

	return until_ns > from_ns ? until_ns - from_ns : 0;
}

static __always_inline __u8 take_kernel_stack(struct task_struct *task, void *frames)
{
	long size = bpf_get_task_stack(task, frames, 8 * OP_MOST_KERNEL_FRAMES, 0);

	return size > 0 ? (__u64)size >> 3 : 0;
}

SEC("tp_btf/sched_switch")
int waits_on_switch(__u64 *arguments)
{
	BEGIN_HOOK;
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	struct watched *thread = watched_of(state, previous);
	__u64 now_ns = 0;

	cpu->has_news = false;
	if (thread)
		begin_wait(thread, previous, (__u8)arguments[0], now_ns = bpf_ktime_get_ns());
	thread = watched_of(state, next);
	if (!thread)
		return 0;
	now_ns = now_ns ? now_ns : bpf_ktime_get_ns();
	__u64 from_ns = __sync_lock_test_and_set(&thread->counted_ns, 0);

	if (from_ns < state->since_ns || from_ns > now_ns)
		return 0;
	__u64 sleep_ns = sleep_part(thread, from_ns, now_ns);
	__u32 shift = state->paces[OP_PACE_WAITS].shift;

	cpu->whole_ns = now_ns - thread->left_ns;
	cpu->queued_ns = now_ns - from_ns - sleep_ns;
	cpu->sleep_ns = weigh(&thread->sleep, sleep_ns, shift);
	cpu->queue_ns = weigh(&thread->queue, cpu->queued_ns, shift);
	cpu->has_news = cpu->sleep_ns || cpu->queue_ns || thread->is_deep;
	/* The kernel's frames tell little of an ordinary sleep, and take long to find. */
	cpu->kernel_frames =
		cpu->sleep_ns && thread->is_deep ? take_kernel_stack(next, cpu->kernel) : 0;
	return 0;
}

/* An interrupt runs on a stack of its own, or else has stopped a thread outside any call. */
static __always_inline bool is_in_own_call(struct task_struct *task, const void *context)
{
	__u64 stack = (__u64)BPF_CORE_READ((struct task_struct___waiting *)task, stack),
	      here = (__u64)context;

	bpf_probe_read_kernel(&here, sizeof here, &here); /* The verifier then sees a number. */
	return !(task->flags & PF_WITHOUT_USER_STACK) && here - stack < KERNEL_STACK_BYTES &&
	       call_of(task) < OP_KNOWN_CALLS;
}

SEC("tp_btf/sched_waking")
int waits_on_wake(__u64 *arguments)
{
	BEGIN_HOOK;
	struct task_struct *task = (void *)arguments[0], *waker = bpf_get_current_task_btf();
	struct watched *thread = watched_of(state, task);

	if (!thread || thread->woken_ns)
		return 0;
	thread->woken_ns = bpf_ktime_get_ns();
	thread->is_throttled = is_throttled(task);
	if (thread->woken_ns - thread->left_ns >= LEAST_NS_FOR_WAKER &&
	    is_in_own_call(waker, arguments))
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

/*
 * Adds a deep sleep to the thread's syncs, if it was in one. Returns the sample's weight, or 0. One
 * sync may sleep several times, and it is taken to be the same until the thread writes again, or
 * turns to another file.
 */
static __always_inline __u64 count_sync(struct task_struct *task, struct watched *thread,
					const struct cpu *cpu, struct file___open **file)
{
	const struct op_sleep *sleep = &cpu->sleep;

	*file = sleep->call == OP_CALL_SYNC_MANY ? NULL
						 : file_at(sleep->files, sleep->arguments[0]);
	struct file___open *target = *file;

	if (sleep->call != OP_CALL_SYNC && sleep->call != OP_CALL_SYNC_MANY &&
	    (sleep->call != OP_CALL_WRITE || !(BPF_CORE_READ(target, f_flags) & DATA_SYNC_FLAG)))
		return 0;
	__u64 key = mix(mix(mix(sleep->call, sleep->arguments[0]),
			    ((struct task_struct___io *)task)->ioac.syscw),
			((struct task_struct___waiting *)task)->min_flt);

	thread->syncs += key != thread->sync_key;
	thread->sync_key = key;
	return choose(OP_PACE_SYNCS, 0, cpu->whole_ns);
}

/* Fills in the head's reasons and weights. */
static __always_inline void choose_waits(struct task_struct *task, const struct watched *thread,
					 struct cpu *cpu, struct op_resource_head *head)
{
	struct op_sleep *sleep = &cpu->sleep;

	if (cpu->sleep_ns) {
		sleep->has_polled = true;
		if (sleep->call == OP_CALL_POLL || sleep->call == OP_CALL_SELECT)
			bpf_probe_read_user(sleep->polled, sizeof sleep->polled,
					    (void *)polled_address(sleep));
		head->reason = reason_for(sleep);
		head->weight = choose(class_of(head->reason), head->reason, cpu->sleep_ns);
	}
	if (cpu->queue_ns) {
		head->second_reason =
			thread->is_throttled || was_throttled_within(task, cpu->queued_ns)
				? OP_REASON_THROTTLED
				: OP_REASON_RUN_QUEUE;
		head->second_weight = choose(OP_PACE_WAITS, head->second_reason, cpu->queue_ns);
	}
}

/* Runs on a thread that has just been given a CPU. A wait in a sync may be a sample of both. */
static __always_inline int resume(void *context, void *unwinder)
{
	BEGIN_HOOK;
	if (!cpu->has_news)
		return 0;
	cpu->has_news = false;
	struct task_struct *task = bpf_get_current_task_btf();
	struct watched *thread = watched_of(state, task);
	struct op_resource_head head = { .resource = OP_WAITS };
	struct file___open *file = NULL;

	if (!thread || task->flags & PF_EXITING)
		return 0;
	describe_sleep(state, task, thread, &cpu->sleep);
	if (watches(state, OP_WAITS))
		choose_waits(task, thread, cpu, &head);
	if (thread->is_deep && watches(state, OP_SYNCS))
		head.sync_weight = count_sync(task, thread, cpu, &file);
	if (!head.weight && !head.second_weight && !head.sync_weight)
		return 0;
	if (head.sync_weight) {
		head.syncs = thread->syncs;
		thread->syncs = 0;
	}
	__builtin_memcpy(head.waker, thread->waker, sizeof head.waker);
	struct workspace *space = begin_sample(state, &head);

	if (!space)
		return 0;
	space->sample.head.kernel_frames = cpu->kernel_frames;
	__builtin_memcpy(space->sample.kernel, cpu->kernel, sizeof cpu->kernel);
	if (head.sync_weight)
		name_file((__u64)BPF_CORE_READ(file, f_mapping, host));
	return finish_sample(context, unwinder, space);
}

/* Linux 6.16 has this tracepoint. */
SEC("raw_tp/sched_exit_tp")
int resume_at_tracepoint(void *context)
{
	return resume(context, &tracepoint_unwinder);
}

/* On older kernels the loader puts this on finish_task_switch. */
SEC("kprobe")
int resume_at_kprobe(void *context)
{
	return resume(context, &kprobe_unwinder);
}
