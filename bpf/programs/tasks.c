/*
 * Reports the life of every process, however short, and lists the counters of every thread on
 * request. It reads only what the kernel keeps anyway, and takes no lock, so no process can hold it
 * up.
 */
#include "kernel.h"
#include "page_counts.h"
#include "task_iterator.h"
#include "task_record.h"

#define PF_KTHREAD 0x00200000
#define EXIT_DEAD 0x10

typedef struct {
	int counter;
} RELOCATED atomic_t;

typedef struct {
	unsigned val;
} RELOCATED kuid_t;

struct mm_struct {
	unsigned long hiwater_rss, arg_start, arg_end;
	struct percpu_counter rss_stat[PAGE_KINDS];
} RELOCATED;

struct signal_struct {
	atomic_t live;
	int nr_threads, group_exit_code, leader;
	unsigned long maxrss;
	struct mm_struct *oom_mm;
} RELOCATED;

struct cred {
	kuid_t euid;
} RELOCATED;

struct kernfs_node {
	__u64 id;
} RELOCATED;

struct cgroup_root {
	int hierarchy_id;
} RELOCATED;

struct cgroup {
	struct kernfs_node *kn;
	struct cgroup_root *root;
} RELOCATED;

struct css_set {
	struct cgroup *dfl_cgrp;
} RELOCATED;

struct sched_entity {
	__u64 sum_exec_runtime;
} RELOCATED;

struct sched_info {
	unsigned long long run_delay;
} RELOCATED;

struct task_io_accounting {
	__u64 read_bytes, write_bytes;
} RELOCATED;

struct qstr {
	const unsigned char *name;
} RELOCATED;

struct dentry {
	struct qstr d_name;
} RELOCATED;

struct path {
	struct dentry *dentry;
} RELOCATED;

struct fs_struct {
	struct path pwd;
} RELOCATED;

struct task_struct {
	unsigned flags;
	int pid, tgid, exit_state, exit_code;
	struct sched_entity se;
	struct sched_info sched_info;
	struct task_io_accounting ioac;
	__u64 utime, stime, start_boottime, self_exec_id;
	unsigned long nvcsw, nivcsw, min_flt, maj_flt;
	struct task_struct *real_parent, *group_leader;
	struct mm_struct *mm;
	struct fs_struct *fs;
	struct signal_struct *signal;
	const struct cred *real_cred;
	struct css_set *cgroups;
	char comm[16];
} RELOCATED;

struct with_text {
	struct op_task_record record;
	char text[OP_MOST_ARGUMENT_BYTES];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, OP_TASK_RING_BYTES);
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_task_totals);
} totals SEC(".maps");

/* A record with a text is too large for the stack. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct with_text);
} scratch SEC(".maps");

/* A count of pages is kept in parts, one for each CPU, so its main part can be below zero. */
static __always_inline __u64 at_least_zero(long long count)
{
	return count < 0 ? 0 : count;
}

static __always_inline void read_memory(struct op_task_record *record, struct mm_struct *mm)
{
	struct mm_struct___before_6_2 *old = (void *)mm;

	if (bpf_core_field_exists(mm->rss_stat[0].count)) {
		record->resident_pages = at_least_zero(mm->rss_stat[FILE_PAGES].count +
						       mm->rss_stat[ANONYMOUS_PAGES].count +
						       mm->rss_stat[SHARED_PAGES].count);
		record->swapped_pages = at_least_zero(mm->rss_stat[SWAPPED_PAGES].count);
	} else if (bpf_core_field_exists(old->rss_stat.count)) {
		long counts[PAGE_KINDS];

		/* These kernels' verifiers refuse a direct read from an array of a typedef. */
		bpf_core_read(counts, sizeof counts, &old->rss_stat.count);
		record->resident_pages = at_least_zero(
			counts[FILE_PAGES] + counts[ANONYMOUS_PAGES] + counts[SHARED_PAGES]);
		record->swapped_pages = at_least_zero(counts[SWAPPED_PAGES]);
	} else {
		return;
	}
	record->peak_pages = mm->hiwater_rss;
	record->flags |= OP_TASK_HAS_MEMORY;
}

static __always_inline void read_counters(struct op_task_record *record, struct task_struct *task)
{
	__u64 *counters = record->counters;

	record->thread_key = (__u64)task;
	record->process_key = (__u64)task->signal;
	record->thread_start_ns = task->start_boottime;
	record->pid = task->tgid;
	counters[OP_TASK_CPU_NS] = task->se.sum_exec_runtime;
	counters[OP_TASK_USER_NS] = task->utime;
	counters[OP_TASK_SYSTEM_NS] = task->stime;
	counters[OP_TASK_MINOR_FAULTS] = task->min_flt;
	counters[OP_TASK_MAJOR_FAULTS] = task->maj_flt;
	counters[OP_TASK_SWITCHES] = task->nvcsw;
	counters[OP_TASK_PREEMPTIONS] = task->nivcsw;
	if (bpf_core_field_exists(task->sched_info.run_delay)) {
		counters[OP_TASK_RUN_DELAY_NS] = task->sched_info.run_delay;
		record->flags |= OP_TASK_HAS_RUN_DELAY;
	}
	if (bpf_core_field_exists(task->ioac.read_bytes)) {
		counters[OP_TASK_READ_BYTES] = task->ioac.read_bytes;
		counters[OP_TASK_WRITTEN_BYTES] = task->ioac.write_bytes;
		record->flags |= OP_TASK_HAS_IO;
	}
}

static __always_inline void read_task(struct op_task_record *record, struct task_struct *task)
{
	struct signal_struct *signal = task->signal;
	struct mm_struct *mm = task->mm;

	read_counters(record, task);
	if (mm)
		read_memory(record, mm);
	record->past_peak_pages = signal->maxrss;
	record->process_start_ns = task->group_leader->start_boottime;
	record->cgroup_id = task->cgroups->dfl_cgrp->kn->id;
	record->cgroup_key = (__u64)task->cgroups;
	record->exec_key = task->self_exec_id;
	record->parent_pid = task->real_parent->tgid;
	record->uid = task->real_cred->euid.val;
	record->threads = signal->nr_threads;
	record->flags |= (task->pid == task->tgid ? OP_TASK_IS_MAIN : 0) |
			 (task->flags & PF_KTHREAD ? OP_TASK_IS_KERNEL : 0) |
			 (signal->live.counter ? 0 : OP_TASK_IS_OVER) |
			 (signal->leader ? OP_TASK_LEADS_SESSION : 0);
	bpf_probe_read_kernel(record->comm, sizeof record->comm, task->comm);
}

/* The reader is woken only when the ring is filling up. Otherwise it comes once a window. */
static __always_inline int send(struct op_task_record *record, __u64 size)
{
	struct op_task_totals *sums = only_entry(&totals);
	__u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	long failed = bpf_ringbuf_output(&ring, record, size,
					 waiting > OP_TASK_RING_BYTES / 8 ? BPF_RB_FORCE_WAKEUP
									  : BPF_RB_NO_WAKEUP);

	if (!sums)
		return 0;
	if (failed)
		__sync_fetch_and_add(&sums->lost, 1);
	__sync_fetch_and_add(&sums->cpu_ns, bpf_ktime_get_ns() - record->time_ns);
	return 0;
}

#define NEW_RECORD(of) ((struct op_task_record){ .time_ns = bpf_ktime_get_ns(), .event = of })

/* A tracepoint's arguments come as an array of words. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];

	if (child->pid != child->tgid)
		return 0;
	struct op_task_record record = NEW_RECORD(OP_TASK_FORK);

	read_task(&record, child);
	record.parent_pid = parent->tgid;
	record.flags |= parent->signal->leader ? OP_TASK_PARENT_LEADS_SESSION : 0;
	return send(&record, sizeof record);
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct with_text *out = only_entry(&scratch);

	if (!out)
		return 0;
	out->record = NEW_RECORD(OP_TASK_EXEC);
	read_task(&out->record, task);
	bpf_probe_read_kernel_str(out->record.folder, OP_FOLDER_BYTES,
				  task->fs->pwd.dentry->d_name.name);
	__u64 start = task->mm->arg_start, size = task->mm->arg_end - start;

	if (size >= OP_MOST_ARGUMENT_BYTES) {
		size = OP_MOST_ARGUMENT_BYTES - 1;
		out->record.flags |= OP_TASK_IS_CUT;
	}
	barrier_var(size);
	size &= OP_MOST_ARGUMENT_BYTES - 1;
	if (bpf_probe_read_user(out->text, size, (void *)start))
		size = 0;
	out->record.text_size = size;
	return send(&out->record, sizeof out->record + size);
}

SEC("tp_btf/sched_process_exit")
int on_exit(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	struct signal_struct *signal = task->signal;

	if (signal->live.counter)
		return 0;
	struct op_task_record record = NEW_RECORD(OP_TASK_EXIT);
	int status = signal->group_exit_code;

	read_task(&record, task);
	barrier_var(status);
	record.status = task->exit_code;
	if (status)
		record.status = status;
	if (bpf_core_field_exists(signal->oom_mm) && signal->oom_mm)
		record.flags |= OP_TASK_IS_OOM_VICTIM;
	return send(&record, sizeof record);
}

/* A thread goes on using the CPU after the tracepoint of its exit, to free its memory. */
SEC("tp_btf/sched_process_free")
int on_free(__u64 *arguments)
{
	struct op_task_record record = NEW_RECORD(OP_TASK_FREE);

	read_counters(&record, (void *)arguments[0]);
	return send(&record, sizeof record);
}

SEC("tp_btf/cgroup_mkdir")
int on_new_cgroup(__u64 *arguments)
{
	struct cgroup *cgroup = (void *)arguments[0];
	struct with_text *out = only_entry(&scratch);

	if (!out)
		return 0;
	out->record = NEW_RECORD(OP_TASK_CGROUP);
	out->record.cgroup_id = cgroup->root->hierarchy_id ? 0 : cgroup->kn->id;
	long length = bpf_probe_read_kernel_str(out->text, OP_MOST_ARGUMENT_BYTES - 1,
						(void *)arguments[1]);
	__u64 size = length < 0 ? 0 : length;

	barrier_var(size);
	size &= OP_MOST_ARGUMENT_BYTES - 1;
	out->record.text_size = size;
	return send(&out->record, sizeof out->record + size);
}

/* A thread that has been reaped is left out, because its last record may be in the ring already. */
SEC("iter/task")
int list(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;

	if (!task || task->exit_state == EXIT_DEAD)
		return 0;
	struct op_task_record record = NEW_RECORD(OP_TASK_LISTED);

	read_task(&record, task);
	bpf_seq_write(context->meta->seq, &record, sizeof record);
	return 0;
}
