/* What the BPF programs and their loader agree on. */
#pragma once

#include <linux/types.h>

#define OP_MOST_CALLS 512
#define OP_NAMES_SIZE 2048

/* The one entry of the map "settings". */
struct op_bpf_settings {
	__u64 interval_ns;	/* between two copies of a stack on one CPU, in the long run */
	__u32 sp_word, pc_word; /* in the kernel's struct pt_regs */
	__u32 epoch;		/* when it changes, every file is named again */
	__u8 fd_arguments[OP_MOST_CALLS]; /* of each system call: a bit for each that is a file */
};

/* Comes before each switch of a thread. Two with one signature almost surely have one stack. */
struct op_bpf_site {
	__u64 signature; /* 0 if the kernel is too old to tell */
	__u32 kernel_tid;
} __attribute__((packed));

/* A whole call on descriptors: one record costs half as much as its entry's and its exit's. */
struct op_bpf_call {
	__u64 start_ns; /* never 0, which tells it from the next; in the map "begun", 0 once it has
			   ended */
	__s64 result;
	__u32 number, arguments[3];
};

/* Comes before a thread's call on a descriptor, unless its last one there was on the same file. */
struct op_bpf_file {
	__u64 zero;
	__u64 inode;
	__u32 fd;
	__u16 mode; /* 0 also if nothing is open there */
	__u8 is_path, is_cut;
	__u32 size;
	char names[OP_NAMES_SIZE + 256]; /* the last part first, each with a NUL */
};
