/*
 * Sums a trace up by lock, file, function, region, signal and kind of latency. The strings belong
 * to the summary's trace.
 */
#pragma once

#include "libtrace/read/trace.h"

/*
 * The buckets of a histogram of durations. The first ends at 1024 ns, and each later one ends at
 * twice the end of the one before.
 */
#define OP_BUCKETS 40
#define OP_BUCKET_END_NS(bucket) ((uint64_t)1024 << (bucket))

/* A sum over events. `unfinished` counts those whose end was not seen. */
struct op_durations {
	uint64_t count, total_ns, longest_ns, unfinished;
};

/* The lists of totals, and what names an entry in each. */
enum op_total_kind {
	OP_TOTAL_LATENCY,  /* A system call, a kind of futex, or the wait for a CPU. */
	OP_TOTAL_FUNCTION, /* A probed function. */
	OP_TOTAL_REGION,   /* A region of libopscope. */
	OP_TOTAL_SIGNAL,   /* A signal. */
	OP_TOTAL_FAULTS,   /* A function that caused page faults. */
	OP_TOTAL_KINDS
};

struct op_trace_total {
	const char *name;
	/* `is.count` is how often a signal was received, or how many faults were minor. */
	struct op_durations is;
	uint64_t other; /* How often a signal was sent, or how many faults were major. */
	uint64_t buckets[OP_BUCKETS];
};

/* The waits on one futex. */
struct op_trace_lock {
	uint64_t pid, address, place;	/* `place` is the node of the futex's memory, or 0. */
	const char *kind;		/* As op_trace_futex_kind gives it. */
	const char *variable, *mapping; /* The futex's name. At most one of these is set. */
	struct op_durations is;		/* All the waits. */
	/* The same waits, by chain of callers. */
	OP_VEC(struct op_trace_caller {
		const char *chain;
		struct op_durations is;
	}) callers;
	/* The parts of those waits whose holder is known, by its thread and its chain of callers.
	 */
	OP_VEC(struct op_trace_holder {
		const char *chain;
		const struct op_trace_thread *thread;
		struct op_durations is;
	}) holders;
	struct op_index caller_index, holder_index;
	uint64_t longest_from_ns, longest_tid; /* When the longest wait began, and its thread. */
};

/* The system calls on one file, pipe or socket. */
struct op_trace_file {
	const char *name;
	bool is_ipc; /* It is a pipe or a socket, and the IPC group was traced. */
	uint64_t reads, read_bytes, writes, written_bytes, errors;
	struct op_durations is; /* All the calls, including those that neither read nor write. */
};

struct op_trace_mark {
	uint64_t time_ns, tid; /* `tid` is 0 if the bookmark came from no known thread. */
	const char *text;
};

#define OP_MOST_MARKS 1000 /* A summary leaves out any further bookmarks. */

struct op_trace_summary {
	struct op_trace trace;
	/*
	 * Locks, files and totals are sorted by time taken and then by count, largest first. Locks
	 * come before other futexes. Marks are in order of time.
	 */
	OP_VEC(struct op_trace_lock) locks;
	OP_VEC(struct op_trace_file) files;
	OP_VEC(struct op_trace_total) totals[OP_TOTAL_KINDS];
	OP_VEC(struct op_trace_mark) marks;
	struct op_index lock_index, file_index, total_indexes[OP_TOTAL_KINDS];
};

/* Reads a trace into a zeroed summary. The caller must deinitialise it, even on failure. */
struct op_error *op_trace_sum_up(struct op_trace_summary *summary, const char *session_dir,
				 const struct op_trace_filter *filter,
				 const struct op_notes *notes);
void op_trace_summary_deinit(struct op_trace_summary *summary);
