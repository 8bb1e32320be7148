/* The records in which programs/tasks.c reports on threads and processes. */
#pragma once

#include <linux/types.h>

#define OP_MOST_ARGUMENT_BYTES 4096 /* A longer command line is cut. It is a power of two. */
#define OP_FOLDER_BYTES 32
#define OP_TASK_RING_BYTES (2 << 20)

enum op_task_event {
	OP_TASK_LISTED, /* The thread exists. Each sweep lists all of them. */
	OP_TASK_FORK,	/* It is the first thread of a new process. */
	OP_TASK_EXEC,	/* The text is the new program's arguments, each with a NUL. */
	OP_TASK_EXIT,	/* The last thread of the process is ending. */
	OP_TASK_FREE,	/* The thread is gone, so its counters are final. */
	OP_TASK_CGROUP, /* A cgroup was made. The text is its path, and only `cgroup_id` is set. */
	/* Only /proc gives this: the process has reaped children that no sweep saw in full. */
	OP_TASK_CHILDREN,
};

enum op_task_counter {
	OP_TASK_CPU_NS,
	OP_TASK_USER_NS, /* These two are counted in ticks, so only their ratio is of use. */
	OP_TASK_SYSTEM_NS,
	OP_TASK_RUN_DELAY_NS,
	OP_TASK_READ_BYTES,
	OP_TASK_WRITTEN_BYTES,
	OP_TASK_MINOR_FAULTS,
	OP_TASK_MAJOR_FAULTS,
	OP_TASK_SWITCHES,
	OP_TASK_PREEMPTIONS,
	OP_TASK_COUNTERS,
};

enum op_task_flag {
	OP_TASK_IS_MAIN = 1, /* It is the process's main thread. */
	OP_TASK_IS_KERNEL = 2,
	OP_TASK_IS_OVER = 4, /* All the threads of its process have begun to exit. */
	OP_TASK_LEADS_SESSION = 8,
	OP_TASK_PARENT_LEADS_SESSION = 16,
	OP_TASK_IS_OOM_VICTIM = 32,
	OP_TASK_HAS_MEMORY = 64, /* These three say that the kernel gave those figures. */
	OP_TASK_HAS_IO = 128,
	OP_TASK_HAS_RUN_DELAY = 256,
	OP_TASK_IS_CUT = 512, /* The text lacks its end. */
};

struct op_task_record {
	__u64 time_ns;
	/* IDs are reused at once, but these two differ for as long as any record can still come. */
	__u64 thread_key, process_key;
	__u64 thread_start_ns, process_start_ns; /* They are on CLOCK_BOOTTIME. */
	__u64 counters[OP_TASK_COUNTERS];	 /* They count from the thread's start. */
	__u64 resident_pages, peak_pages, swapped_pages;
	/* The peak as getrusage gives it, which includes the programs before the last exec. */
	__u64 past_peak_pages;
	__u64 cgroup_id;  /* That of the version 2 cgroup. */
	__u64 cgroup_key; /* It changes when the thread moves in any hierarchy. */
	__u64 exec_key;	  /* It changes at each exec. */
	__u32 event, flags;
	__u32 pid, parent_pid, uid, threads;
	__u32 status;	 /* For OP_TASK_EXIT, as wait(2) gives it. */
	__u32 text_size; /* This many bytes of text follow the record. */
	char comm[16];
	char folder[OP_FOLDER_BYTES]; /* For OP_TASK_EXEC, the last part of the working directory.
				       */
};

/* The only entry of the map "totals". */
struct op_task_totals {
	__u64 cpu_ns; /* The time that the tracepoints' programs have run for. */
	__u64 lost;   /* The records for which the ring had no room. */
};
