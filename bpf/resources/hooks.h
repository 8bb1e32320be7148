/* What all the hooks share: each thread's and each CPU's state, and the taking of a sample. */
#pragma once

#include "bpf/programs/resource_ring.h"
#include "bpf/programs/workspace.h"
#include "bpf/resources/pace.h"

#define PF_EXITING 0x00000004
#define PF_FORKNOEXEC 0x00000040
#define PF_MEMALLOC 0x00000800
#define PF_KTHREAD 0x00200000

/* These are positions in struct pt_regs. */
#ifdef OP_FOR_ARM64
enum { SP_WORD = 31, PC_WORD = 32, CALL_WORD = 35, FIRST_WORD = 34, SECOND_WORD = 1, THIRD_WORD };
#else
enum { THIRD_WORD = 12, SECOND_WORD, FIRST_WORD, CALL_WORD, PC_WORD, CS_WORD, SP_WORD = 19 };
#endif

struct upid {
	int nr;
	void *ns;
} RELOCATED;

struct pid {
	unsigned level;
	struct upid numbers[1];
} RELOCATED;

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup {
	struct kernfs_node *kn;
} RELOCATED;

struct css_set {
	struct cgroup *dfl_cgrp;
} RELOCATED;

struct task_struct___identity {
	struct pid *thread_pid;
	struct css_set *cgroups;
	char comm[OP_NAME_BYTES];
} RELOCATED;

/* A thread has this only if it is watched. */
struct watched {
	/*
	 * Its "off time" is the clock less its CPU time, so it rises only while the thread waits.
	 * These are the off time up to which waits have been counted, which changes atomically, and
	 * that at which the thread last got a CPU.
	 */
	__u64 counted_ns, resumed_ns;
	__u64 epoch;
	__u64 sleeps, queued_ns; /* The kernel's counts, as far as they have been accounted for. */
	__u64 cfs_queue, throttled_ns;
	struct meter sleep, queue;
	__u64 waker[OP_NAME_BYTES / 8];

	__u64 page, faults; /* The last page that it was given, and its count of faults then. */
	__u32 order;
	__s32 cached_pages, owed_pages; /* See `count_cached`. */
	struct meter growth;

	bool is_migrating, has_counters;
	__u64 read_bytes, write_bytes; /* How much of the kernel's counts has been accounted for. */
	struct meter reads, writes;
	__u64 sync_key, syncs;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct watched);
} threads SEC(".maps");

/* The loader gives it an entry for each CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct op_resource_cpu);
} cpus SEC(".maps");

/* A tail call must stay within one type of program, so each type has a map with its unwinder. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} tracepoint_unwinder SEC(".maps"), kprobe_unwinder SEC(".maps");

/* Declares `state` and counts the run, or returns 0. */
#define BEGIN_HOOK(group)                                                                          \
	struct op_resource_state *state = only_entry(&resource_state);                             \
	struct op_resource_cpu *cpu = of_this_cpu(&cpus);                                          \
	if (!state || !cpu)                                                                        \
		return 0;                                                                          \
	cpu->runs[group]++

static __always_inline bool watches(const struct op_resource_state *state, enum op_resource which)
{
	return state->watched >> which & 1;
}

static __always_inline struct watched *watched_of(const struct op_resource_state *state,
						  struct task_struct *task)
{
	if (!state->is_on || task->flags & PF_KTHREAD)
		return NULL;
	return bpf_task_storage_get(&threads, task, NULL,
				    state->followed_pid ? 0 : BPF_LOCAL_STORAGE_GET_F_CREATE);
}

/* Makes up for the time in which a group of hooks was not attached. */
static __always_inline __u64 scaled(const struct op_resource_state *state, enum op_hook_group group,
				    __u64 weight)
{
	return weight * state->scales[group] / OP_FULL_TIME;
}

/* Returns a thread's ID in the recorder's PID namespace, or 0 if it has none there. */
static __always_inline __u32 local_id(const struct op_resource_state *state, void *task)
{
	struct pid *pid = BPF_CORE_READ((struct task_struct___identity *)task, thread_pid);
	struct upid *number =
		(void *)pid->numbers + state->pid_level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(pid, level) >= state->pid_level &&
			       (__u64)BPF_CORE_READ(number, ns) == state->pid_namespace
		       ? BPF_CORE_READ(number, nr)
		       : 0;
}

/* Reads a word of the registers that the thread had on its entry to the kernel. */
static __always_inline __u64 entry_register(struct task_struct *task, unsigned word)
{
	return ((const volatile __u64 *)bpf_task_pt_regs(task))[word];
}

/* Fills in the fields that say who and when. */
static __always_inline void identify(const struct op_resource_state *state,
				     struct task_struct *task, struct op_resource_head *head)
{
	head->pid = local_id(state, task->group_leader);
	head->tid = local_id(state, task);
	head->time_ns = bpf_ktime_get_ns();
	head->cgroup_id = ((struct task_struct___identity *)task)->cgroups->dfl_cgrp->kn->id;
	head->pc = task->flags & PF_WITHOUT_USER_STACK ? 0 : entry_register(task, PC_WORD);
	head->is_forked = !!(task->group_leader->flags & PF_FORKNOEXEC);
}

/*
 * Begins a sample of the current thread. The caller adds the detail to the result, and calls
 * `finish_sample`. If the workspace is taken, this sends the head alone, and returns NULL.
 */
static __always_inline struct workspace *begin_sample(const struct op_resource_state *state,
						      struct op_resource_head *head)
{
	struct workspace *space = of_this_cpu(&workspaces);

	identify(state, bpf_get_current_task_btf(), head);
	if (!space || __sync_val_compare_and_swap(&space->is_taken, 0, 1)) {
		send_head(head);
		return NULL;
	}
	space->sample.head = *head;
	return space;
}

static __always_inline int finish_sample(void *context, void *unwinder, struct workspace *space)
{
	if (!space)
		return 0;
	bpf_tail_call(context, unwinder, 0);
	send_head(&space->sample.head);
	space->is_taken = 0;
	return 0;
}
