/* The settings and records that pass between the BPF programs and user space. */
#pragma once

#include <linux/types.h>

/* System calls with this number or a higher one are not traced. */
#define OP_MOST_CALLS 512
/* A path is cut once it has this many bytes. It is a power of two. */
#define OP_NAMES_SIZE 2048

/* The only entry of the map "settings". waits.c reads three fields, and calls.c the last two. */
struct op_bpf_settings {
	__u64 interval_ns; /* The least average time between two stack copies on one CPU. */
	/* Which words of struct pt_regs hold the stack pointer and the program counter. */
	__u32 sp_word, pc_word;
	__u32 epoch; /* A change makes the program report every file's name again. */
	/* For each system call, bit N is set if argument N is a descriptor. 0 means untraced. */
	__u8 fd_arguments[OP_MOST_CALLS];
};

/*
 * waits.c writes this record as a thread leaves its CPU. The signature is a hash of where the
 * thread is: two switches with the same signature almost surely have the same stack.
 */
struct op_bpf_site {
	__u64 signature;  /* It is 0 for a kernel thread, or if the kernel is too old. */
	__u32 kernel_tid; /* The thread's ID in the initial PID namespace. */
} __attribute__((packed));

/*
 * calls.c writes this record as a system call on descriptors returns. One record costs half as much
 * as separate ones for the entry and the exit.
 */
struct op_bpf_call {
	/*
	 * It is never 0 in a record, which tells this record from an op_bpf_file. In the map
	 * "begun", 0 means that the call has ended.
	 */
	__u64 start_ns;
	__s64 result;
	__u32 number, arguments[3]; /* The system call, and its first three arguments. */
};

/*
 * calls.c writes this record as a system call begins, to name the file behind a descriptor. The
 * record is left out if the thread's recent calls found the same file there.
 */
struct op_bpf_file {
	__u64 zero; /* It tells this record from an op_bpf_call. */
	__u64 inode;
	__u32 fd;
	__u16 mode; /* The inode's type and permissions; 0 also if the descriptor is not open. */
	/* A pipe or a socket has a name but no path. A cut path lacks its first components. */
	__u8 is_path, is_cut;
	__u32 size;			 /* How many bytes of `names` are used. */
	char names[OP_NAMES_SIZE + 256]; /* The path's components, last first, each with a NUL. */
};
