/*
 * Times system calls on descriptors, and names the file behind a descriptor as the call begins,
 * because the descriptor may be closed or reused a moment later. Both functions return 1, since 0
 * would hide the call from every other user of the tracepoint.
 */
#include "kernel.h"

/* A path is followed through this many components and mount points at most. */
#define MOST_PARTS 48
/*
 * A file is reported again after 2^23 ns, or 8 ms. That bounds how long a renamed directory or a
 * reused thread ID can leave a name wrong.
 */
#define NAME_LIFE_BITS 23

struct qstr {
	__u64 hash_len;
	const unsigned char *name;
} RELOCATED;

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
} RELOCATED;

struct vfsmount {
	struct dentry *mnt_root;
} RELOCATED;

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
} RELOCATED;

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
} RELOCATED;

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
} RELOCATED;

struct file {
	struct path f_path;
	struct inode *f_inode;
} RELOCATED;

struct fdtable {
	unsigned max_fds;
	struct file **fd;
} RELOCATED;

struct files_struct {
	struct fdtable *fdt;
} RELOCATED;

struct task_struct {
	void *perf_event_ctxp;
	struct files_struct *files;
} RELOCATED;

struct task_struct___before_6_2 {
	void *perf_event_ctxp[2];
} RELOCATED;

/* The record of the tracepoint raw_syscalls/sys_exit. */
struct call_exit {
	__u64 common, number, result;
};

/* Maps a thread's ID to its latest system call. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 65536);
	__type(key, __u32);
	__type(value, struct op_bpf_call);
} begun SEC(".maps");

/* The record of the tracepoint raw_syscalls/sys_enter. */
struct call_entry {
	__u64 common, number, arguments[6];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct op_bpf_file);
} scratch SEC(".maps");

/*
 * `what` is a hash of the file that was last reported for one descriptor of one thread. When two
 * descriptors share a slot, their files are merely reported more often.
 */
struct reported {
	__u64 what, epoch;
};

#define SLOTS 65536
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, SLOTS);
	__type(key, __u32);
	__type(value, struct reported);
} reported SEC(".maps");

/*
 * Returns the current task's table of descriptors, or NULL if the task is not traced. The program
 * runs for every task on the machine, and skips those that have no perf events.
 */
static __always_inline struct fdtable *table_if_traced(void)
{
	/* From Linux 5.11 on, the task's fields can be read without a helper call for each. */
	int is_direct = bpf_core_enum_value_exists(enum bpf_func_id___wanted,
						   BPF_FUNC_get_current_task_btf___wanted);
	struct task_struct *task =
		is_direct ? bpf_get_current_task_btf() : (void *)bpf_get_current_task();
	struct task_struct___before_6_2 *old = (void *)task;

	if (bpf_core_field_exists(task->perf_event_ctxp))
		return task->perf_event_ctxp ? task->files->fdt : 0;
	if (!BPF_CORE_READ(old, perf_event_ctxp[0]) && !BPF_CORE_READ(old, perf_event_ctxp[1]))
		return 0;
	return is_direct ? task->files->fdt : BPF_CORE_READ(task, files, fdt);
}

static __always_inline void add_name(struct op_bpf_file *out, struct dentry *dentry)
{
	__u32 size = *(volatile __u32 *)&out->size & (OP_NAMES_SIZE - 1);
	long added = bpf_probe_read_kernel_str(out->names + size, 256,
					       BPF_CORE_READ(dentry, d_name.name));

	out->size = size + (added & 511);
}

/* Walks from the file up to the root, across mount points, and adds each component's name. */
static __always_inline void put_path(struct op_bpf_file *out, struct file *file)
{
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	struct mount *mount =
		(void *)BPF_CORE_READ(file, f_path.mnt) - bpf_core_field_offset(struct mount, mnt);

	out->size = 0;
	out->is_cut = 0;
	out->is_path = file && (dentry != BPF_CORE_READ(dentry, d_parent) ||
				dentry == BPF_CORE_READ(mount, mnt.mnt_root));
	if (!out->is_path) {
		add_name(out, dentry);
		return;
	}
	for (int i = 0; i < MOST_PARTS && out->size < OP_NAMES_SIZE; i++) {
		struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
		struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

		if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
			if (outer == mount)
				return;
			dentry = BPF_CORE_READ(mount, mnt_mountpoint);
			mount = outer;
		} else if (parent == dentry) {
			break;
		} else {
			add_name(out, dentry);
			dentry = parent;
		}
	}
	out->is_cut = 1;
}

/* Writes an op_bpf_file record, unless this file was already reported in this epoch. */
static __noinline void name_file(void *context, struct fdtable *table, __u32 fd, __u32 tid,
				 __u64 epoch)
{
	struct file *file = 0;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
	__u64 whose = mix(0, (__u64)fd << 32 | tid), inode = BPF_CORE_READ(file, f_inode, i_ino);
	struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
	__u64 what = mix(mix(whose, inode), (__u64)dentry);

	/* The kernel hashes a name together with its folder. */
	what = mix(what, BPF_CORE_READ(dentry, d_name.hash_len));
	what = mix(what, BPF_CORE_READ(dentry, d_parent, d_name.hash_len));
	__u32 slot = whose % SLOTS;
	struct reported *last = bpf_map_lookup_elem(&reported, &slot);

	if (!last || (last->what == what && last->epoch == epoch))
		return;
	struct op_bpf_file *out = only_entry(&scratch);

	if (!out)
		return;
	out->inode = inode;
	out->fd = fd;
	out->mode = BPF_CORE_READ(file, f_inode, i_mode);
	put_path(out, file);

	__u64 size = __builtin_offsetof(struct op_bpf_file, names) + (__u64)out->size;

	barrier_var(size);
	if (size <= sizeof *out &&
	    !bpf_perf_event_output(context, &outputs, BPF_F_CURRENT_CPU, out, size))
		last->what = what;
	last->epoch = epoch;
}

/* Returns a bit for each argument of the system call that is a descriptor. */
static __always_inline __u8 files_of(const struct op_bpf_settings *how, __u64 number)
{
	return how && number < OP_MOST_CALLS ? how->fd_arguments[number] : 0;
}

SEC("tracepoint")
int on_entry(struct call_entry *entry)
{
	const struct op_bpf_settings *how = only_entry(&settings);
	__u8 files = files_of(how, entry->number);

	struct fdtable *table = files ? table_if_traced() : 0;

	if (!table || !how)
		return 1;
	struct op_bpf_call call = { bpf_ktime_get_ns(),
				    0,
				    entry->number,
				    { entry->arguments[0], entry->arguments[1],
				      entry->arguments[2] } };
	__u32 tid = bpf_get_current_pid_tgid();

	__u64 epoch = mix(how->epoch, call.start_ns >> NAME_LIFE_BITS);

	name_file(entry, table, call.arguments[0], tid, epoch);
	if (files & 6)
		name_file(entry, table, files & 2 ? call.arguments[1] : call.arguments[2], tid,
			  epoch);
	struct op_bpf_call *known = bpf_map_lookup_elem(&begun, &tid);
	if (known)
		*known = call;
	else
		bpf_map_update_elem(&begun, &tid, &call, BPF_ANY);
	return 1;
}

SEC("tracepoint")
int on_exit(struct call_exit *exit)
{
	if (!files_of(only_entry(&settings), exit->number))
		return 1;
	__u32 tid = bpf_get_current_pid_tgid();
	struct op_bpf_call *call = bpf_map_lookup_elem(&begun, &tid);

	if (!call || !call->start_ns || call->number != exit->number)
		return 1;
	call->result = (__s64)exit->result;
	bpf_perf_event_output(exit, &outputs, BPF_F_CURRENT_CPU, call, sizeof *call);
	call->start_ns = 0;
	return 1;
}
