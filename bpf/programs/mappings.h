/*
 * Finds what a process has mapped at an address, in the kernel's own tree of mappings (Linux 6.1).
 * So a new process needs no setting up, and no exec, dlclose or reused PID can leave anything
 * stale. The tree is read without its lock, and the result is checked.
 */
#pragma once

#include "bpf/programs/resource_record.h"
#include "bpf/programs/rule_table.h"
#include "kernel.h"

#define MOST_TREE_LEVELS 8
/* An entry that leads to a node has the node's type in its low bits. */
enum { LEAF_NODE = 1, RANGE_NODE, GAP_NODE };

struct timespec64 {
	long long tv_sec;
	long tv_nsec;
} RELOCATED;

typedef struct {
	unsigned val;
} RELOCATED kuid_t;

struct inode {
	unsigned long i_ino;
	long long i_size, i_mtime_sec, i_ctime_sec;
	unsigned i_generation, i_ctime_nsec;
	kuid_t i_uid;
} RELOCATED;

struct inode___before_6_11 {
	struct timespec64 __i_mtime, __i_ctime;
} RELOCATED;

struct inode___before_6_7 {
	struct timespec64 i_mtime, i_ctime;
} RELOCATED;

struct file {
	struct inode *f_inode;
} RELOCATED;

struct vm_area_struct {
	unsigned long vm_start, vm_end, vm_pgoff;
	struct mm_struct *vm_mm;
	struct file *vm_file;
} RELOCATED;

struct maple_tree {
	void *ma_root;
} RELOCATED;

typedef struct {
	void *vdso;
} RELOCATED mm_context_t;

struct mm_struct {
	struct maple_tree mm_mt;
	mm_context_t context;
	int mm_lock_seq;
} RELOCATED;

typedef struct {
	unsigned sequence;
} RELOCATED seqcount_t;

struct mm_struct___since_6_14 {
	seqcount_t mm_lock_seq;
} RELOCATED;

/* A node is its parent, then the last address of each slot but one, and then the slots. */
struct tree_node {
	__u64 words[32];
};

/* Returns the address of the vm_area_struct that may hold `address`, or 0. */
static __always_inline __u64 search_tree(__u64 entry, __u64 address, struct tree_node *node)
{
	for (int level = 0; level < MOST_TREE_LEVELS; level++) {
		__u64 type = entry >> 3 & 15, pivots = type == GAP_NODE ? 9 : 15, slot = 0,
		      is_open = 1;

		if (bpf_probe_read_kernel(node, sizeof *node, (void *)(entry & ~255ULL)))
			return 0;
		/* This counts the leading pivots below the address, with no branch to verify. */
		for (__u64 i = 0; i < 15; i++) {
			__u64 pivot = node->words[1 + i]; /* The tree's last pivot is all ones. */
			__u64 is_below = ((pivot - address) & ~pivot) >> 63;

			barrier_var(is_below);
			is_open &= is_below & (i - pivots) >> 63;
			slot += is_open;
		}
		slot += 1 + pivots;
		barrier_var(slot);
		entry = node->words[slot & 31];
		if (type == LEAF_NODE)
			return entry;
	}
	return 0;
}

static __always_inline __u64 modified_seconds(struct inode *inode)
{
	struct inode___before_6_11 *older = (void *)inode;

	if (bpf_core_field_exists(inode->i_mtime_sec))
		return BPF_CORE_READ(inode, i_mtime_sec);
	if (bpf_core_field_exists(older->__i_mtime))
		return BPF_CORE_READ(older, __i_mtime.tv_sec);
	return BPF_CORE_READ((struct inode___before_6_7 *)inode, i_mtime.tv_sec);
}

/* Returns the inode's ctime, which no program can set. The nanoseconds' top bit is a flag. */
static __always_inline __u64 changed_time(struct inode *inode)
{
	struct inode___before_6_11 *older = (void *)inode;
	struct inode___before_6_7 *oldest = (void *)inode;

	if (bpf_core_field_exists(inode->i_ctime_sec))
		return BPF_CORE_READ(inode, i_ctime_sec) << 30 ^
		       BPF_CORE_READ(inode, i_ctime_nsec) % (1 << 30);
	if (bpf_core_field_exists(older->__i_ctime))
		return BPF_CORE_READ(older, __i_ctime.tv_sec) << 30 ^
		       BPF_CORE_READ(older, __i_ctime.tv_nsec);
	return BPF_CORE_READ(oldest, i_ctime.tv_sec) << 30 ^ BPF_CORE_READ(oldest, i_ctime.tv_nsec);
}

static __always_inline void identify_file(struct inode *inode, struct op_kernel_mapping *mapping)
{
	mapping->file_check =
		op_file_check(BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size),
			      modified_seconds(inode), BPF_CORE_READ(inode, i_uid.val));
	mapping->file_key =
		op_key_mix(op_key_mix(op_key_mix(op_key_mix(0, mapping->file_check), (__u64)inode),
				      changed_time(inode)),
			   BPF_CORE_READ(inode, i_generation));
}

static __always_inline bool find_mapping(struct mm_struct *mm, __u64 address, __u64 page_size,
					 struct tree_node *node, struct op_kernel_mapping *mapping)
{
	struct vm_area_struct *area =
		(void *)search_tree((__u64)BPF_CORE_READ(mm, mm_mt.ma_root), address, node);
	__u64 start = BPF_CORE_READ(area, vm_start), end = BPF_CORE_READ(area, vm_end);

	if (address - start >= end - start || BPF_CORE_READ(area, vm_mm) != mm)
		return false;
	struct file *file = BPF_CORE_READ(area, vm_file);

	*mapping = (struct op_kernel_mapping){ .start = start, .end = end };
	if (file) {
		mapping->file_offset = BPF_CORE_READ(area, vm_pgoff) * page_size;
		identify_file(BPF_CORE_READ(file, f_inode), mapping);
	} else if (start == (__u64)BPF_CORE_READ(mm, context.vdso)) {
		mapping->file_key = mapping->file_check = OP_VDSO_KEY;
	}
	return true;
}

/*
 * Returns a hash that changes whenever the process's mappings do, or 0 if the kernel (before 6.4)
 * does not count the times that they were locked for writing.
 */
static __always_inline __u64 version_of_mappings(struct mm_struct *mm, __u64 process_key)
{
	struct mm_struct___since_6_14 *newer = (void *)mm;

	if (bpf_core_field_exists(newer->mm_lock_seq.sequence))
		return op_key_mix(process_key, BPF_CORE_READ(newer, mm_lock_seq.sequence));
	if (bpf_core_field_exists(mm->mm_lock_seq))
		return op_key_mix(process_key, (__u32)BPF_CORE_READ(mm, mm_lock_seq));
	return 0;
}
