/* Finds a thread's open files, and names a file in a sample. */
#pragma once

#include "bpf/resources/hooks.h"

#define FILE_TYPE 0170000
enum { PIPE = 0010000, DIRECTORY = 0040000, DEVICE = 0060000, REGULAR = 0100000, SOCKET = 0140000 };

#define LONGEST_NAME 256
#define MOST_NAMES 32

struct qstr {
	const unsigned char *name;
} RELOCATED;

struct hlist_node {
	struct hlist_node *next;
} RELOCATED;

struct hlist_head {
	struct hlist_node *first;
} RELOCATED;

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	void *d_inode;
	struct hlist_node d_alias;
} RELOCATED;

struct dentry___with_union {
	union {
		struct hlist_node d_alias;
	} d_u;
} RELOCATED;

struct super_block {
	__u32 s_dev;
} RELOCATED;

struct inode___named {
	unsigned short i_mode;
	__u32 i_rdev;
	long long i_size;
	struct super_block *i_sb;
	struct hlist_head i_dentry;
	struct address_space *i_mapping;
} RELOCATED;

struct address_space {
	struct inode___named *host;
} RELOCATED;

struct file___open {
	struct inode___named *f_inode;
	struct address_space *f_mapping;
	unsigned f_flags;
	void *private_data;
} RELOCATED;

struct fdtable {
	unsigned max_fds;
	struct file___open **fd;
} RELOCATED;

struct files_struct {
	struct fdtable *fdt;
} RELOCATED;

static __always_inline struct file___open *file_at(__u64 files, __u32 fd)
{
	struct fdtable *table = BPF_CORE_READ((struct files_struct *)files, fdt);
	struct file___open *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
	return file;
}

static __always_inline struct dentry *dentry_of(struct inode___named *inode)
{
	char *alias = (char *)BPF_CORE_READ(inode, i_dentry.first);
	struct dentry___with_union *older = NULL;
	struct dentry *dentry =
		(void *)(alias - (bpf_core_field_exists(older->d_u)
					  ? bpf_core_field_offset(older->d_u)
					  : bpf_core_field_offset(((struct dentry *)0)->d_alias)));

	return alias && BPF_CORE_READ(dentry, d_inode) == inode ? dentry : NULL;
}

/* Appends the name of the dentry at `chunk_address`, which is free until the walk begins. */
static long add_name(__u32 round, void *unused)
{
	(void)round, (void)unused;
	struct workspace *space = of_this_cpu(&workspaces);

	if (!space)
		return 1;
	struct dentry *dentry = (void *)space->chunk_address,
		      *parent = BPF_CORE_READ(dentry, d_parent);
	char *to = &space->sample.names[masked(space->size, OP_DETAIL_BYTES)];

	if (parent == dentry)
		space->sample.head.file = OP_FILE_NAMED;
	/* A name that does not fit spills into `out`, and is taken back. */
	long size = parent == dentry
			    ? 0
			    : bpf_probe_read_kernel_str(to, LONGEST_NAME,
							BPF_CORE_READ(dentry, d_name.name));

	if (size <= 1 || space->size + size >= OP_DETAIL_BYTES) {
		*to = '\0';
		return 1;
	}
	space->size += size;
	space->sample.names[masked(space->size, OP_DETAIL_BYTES)] = '\0';
	space->chunk_address = (__u64)parent;
	return 0;
}

/* Describes an inode in the sample that has been begun. The address may be any word at all. */
__noinline int name_file(__u64 address)
{
	struct workspace *space = of_this_cpu(&workspaces);
	struct inode___named *inode = (void *)address;

	if (!space || !inode || BPF_CORE_READ(inode, i_mapping, host) != inode)
		return 0;
	struct op_resource_head *head = &space->sample.head;

	if ((BPF_CORE_READ(inode, i_mode) & FILE_TYPE) == DEVICE) {
		head->file = OP_FILE_DEVICE;
		head->device = BPF_CORE_READ(inode, i_rdev);
		return 0;
	}
	space->size = 0;
	space->chunk_address = (__u64)dentry_of(inode);
	if (!space->chunk_address)
		return 0;
	head->file = OP_FILE_PARTLY_NAMED;
	head->device = BPF_CORE_READ(inode, i_sb, s_dev);
	bpf_loop(MOST_NAMES, add_name, NULL, 0);
	return 0;
}
