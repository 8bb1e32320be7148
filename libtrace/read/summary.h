/* What a trace adds up to. Strings are the trace's. */
#pragma once

#include "libtrace/read/trace.h"

/* The first is for less than 1024 ns, and each of the others ends at twice the one before. */
#define OP_BUCKETS 40
#define OP_BUCKET_END_NS(bucket) ((uint64_t)1024 << (bucket))

struct op_durations {
	uint64_t count, total_ns, longest_ns, unfinished;
};

enum op_total_kind {
	OP_TOTAL_LATENCY,
	OP_TOTAL_FUNCTION,
	OP_TOTAL_REGION,
	OP_TOTAL_SIGNAL,
	OP_TOTAL_FAULTS,
	OP_TOTAL_KINDS
};

struct op_trace_total {
	const char *name;
	struct op_durations
		is;	/* of a signal, the count is how often it came; of faults, the minor ones */
	uint64_t other; /* how often it was sent; the major ones */
	uint64_t buckets[OP_BUCKETS];
};

struct op_trace_lock {
	uint64_t pid, address, place;
	const char *kind;
	const char *variable, *mapping; /* at most one */
	struct op_durations is;
	OP_VEC(struct op_trace_caller {
		const char *chain;
		struct op_durations is;
	}) callers;
	struct op_index caller_index;
};

struct op_trace_file {
	const char *name;
	bool is_ipc;
	uint64_t reads, read_bytes, writes, written_bytes, errors;
	struct op_durations is; /* of all calls on it */
};

struct op_trace_mark {
	uint64_t time_ns, tid;
	const char *text;
};

#define OP_MOST_MARKS 1000

/* Zeroed is empty. */
struct op_trace_summary {
	struct op_trace trace;
	/* All in order of time taken, or of count; locks come before other futexes. */
	OP_VEC(struct op_trace_lock) locks;
	OP_VEC(struct op_trace_file) files;
	OP_VEC(struct op_trace_total) totals[OP_TOTAL_KINDS];
	OP_VEC(struct op_trace_mark) marks;
	struct op_index lock_index, file_index, total_indexes[OP_TOTAL_KINDS];
};

struct op_error *op_trace_sum_up(struct op_trace_summary *summary, const char *session_dir,
				 const struct op_trace_filter *filter,
				 const struct op_notes *notes);
void op_trace_summary_deinit(struct op_trace_summary *summary);
