/* This header includes nothing, so that the BPF programs can use it too. */
#pragma once

/*
 * What a row's amount went to: why a thread was off its CPU, which way bytes went, or what kind of
 * memory grew. The numbers are stored.
 */
enum op_reason {
	OP_NO_REASON,
	OP_REASON_ASLEEP,    /* The thread was blocked. The event off-cpu does not say on what. */
	OP_REASON_RUN_QUEUE, /* It was ready to run. */
	OP_REASON_THROTTLED, /* It was ready to run, and its cgroup had used up its quota. */
	OP_REASON_DISK,
	OP_REASON_LOCK,
	OP_REASON_NETWORK,
	OP_REASON_PIPE,
	OP_REASON_CHILD, /* It waited for a process or a thread to end. */
	OP_REASON_TIMER,
	OP_REASON_OTHER,
	OP_REASON_IDLE, /* It waited for new work. */
	OP_REASON_READ,
	OP_REASON_WRITE,
	OP_REASON_SYNC,
	OP_REASON_ANONYMOUS, /* The heap, stacks, and private anonymous mappings. */
	OP_REASON_HUGE,	     /* The same, in transparent huge pages. */
	OP_REASON_SHARED,
	/*
	 * The row has no stack, and is not part of the profile. It holds a total that reports state
	 * beside it: the measured growth of memory, or the number of syncs.
	 */
	OP_REASON_TOTAL,
	OP_REASON_COUNT,
};
