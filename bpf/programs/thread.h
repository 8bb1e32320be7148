/* Reads what the unwinder needs to know of a thread from the kernel's structures. */
#pragma once

#include "bpf/programs/mappings.h"

#define PF_WITHOUT_USER_STACK (0x00200000 | 0x00000010) /* Kernel threads and io_uring's. */

#ifdef OP_FOR_ARM64
#define REGISTER_WORDS 34
#else
#define REGISTER_WORDS 21
#endif

struct thread_struct {
	unsigned long fsbase;
} RELOCATED;

struct path {
	void *dentry;
} RELOCATED;

struct fs_struct {
	struct path pwd;
} RELOCATED;

struct cred {
	kuid_t uid;
} RELOCATED;

struct task_struct {
	struct fs_struct *fs;
	const struct cred *cred;
	unsigned flags;
	int pid, tgid;
	__u64 start_time, self_exec_id;
	struct mm_struct *mm;
	struct task_struct *group_leader;
	struct thread_struct thread;
} RELOCATED;

/* Fills in what a walk of native frames needs. */
static __always_inline void read_thread(struct task_struct *task, struct op_thread *thread)
{
	thread->process_key = 0;
	bpf_core_read(&thread->mm, sizeof thread->mm, &task->mm);
	if (thread->mm && !(task->flags & PF_WITHOUT_USER_STACK) &&
	    !bpf_probe_read_kernel(thread->registers, 8 * REGISTER_WORDS,
				   (void *)bpf_task_pt_regs(task)))
		thread->process_key = op_key_mix(
			op_key_mix(thread->mm, task->group_leader->start_time), task->self_exec_id);
}

/* Fills in the rest, which only the readers of runtimes need. */
static __always_inline void read_script_thread(struct task_struct *task, struct op_thread *thread)
{
	if (bpf_core_field_exists(task->thread.fsbase))
		thread->pointer = task->thread.fsbase;
	thread->folder_key = (__u64)BPF_CORE_READ(task, fs, pwd.dentry);
	thread->uid = task->cred->uid.val;
	thread->is_main = task->pid == task->tgid;
}
