/* Internal to the tracer: what it knows of each thread. */
#pragma once

#include "libtrace/record/tracing.h"

/* A system call that has begun. */
struct op_open_call {
	uint64_t number, start_ns;
	const struct op_traced_call *on_files; /* NULL for a futex */
	uint32_t fds[3]; /* that it reads, writes, or does something else to */
	uint64_t address, flags, known_from_ns; /* a call that ends before then was another */
	struct op_held *stack, *place;
	bool is_open;
};

/* A function or a region that has begun. */
struct op_open_span {
	char *name;
	uint64_t start_ns, sp;
	uint64_t jumped_ns; /* when it ended, if no exit is seen; or 0 */
};

struct op_open_spans {
	struct op_open_span *at;
	size_t len, cap;
};

struct op_traced_thread {
	uint32_t pid, tid, kernel_tid, cpu;
	char comm[32];
	bool is_gone, is_uninterruptible;
	struct op_open_call call;
	struct op_open_spans functions, regions;
	struct op_map files; /* by descriptor */
};

struct op_tracer {
	struct op_tracing *tracing;
	struct op_processes *processes;
	struct op_stacks *stacks;
	size_t stack_size;
	struct op_tally *tally;
	const struct op_notes *notes;

	struct op_map threads, by_kernel_tid;
	const struct op_traced_call *calls[OP_MOST_CALLS];
	bool is_on, has_stopped, sees_kernel_tids, has_met_32_bit;
	uint64_t gap_until_ns; /* nothing that begins before then can be matched with its end */

	struct op_trace_encoder encoder;
	struct op_codec codec;
	struct op_buffer blocks;
	uint64_t now_ns, resumed_ns, stored_ns, stored_bytes;
};

/*
 * In trace_log.c. Adds the thread's IDs, unless it is NULL, and stores the event if it is wanted.
 */
void op_tracer_put(struct op_tracer *tracer, const struct op_traced_thread *thread,
		   struct op_trace_event *event);
void op_tracer_end_block(struct op_tracer *tracer);
bool op_tracer_is_window_full(const void *tracer);

/* In trace_calls.c. */
void op_calls_init(struct op_tracer *tracer);
void op_calls_feed(struct op_tracer *tracer, struct op_traced_thread *thread,
		   const struct op_record *record);
void op_calls_find(struct op_tracer *tracer, struct op_traced_thread *thread); /* In /proc. */
void op_calls_give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns);
void op_calls_forget(struct op_traced_thread *thread, bool with_files);

/* In trace_spans.c. */
void op_spans_feed(struct op_tracer *tracer, struct op_traced_thread *thread,
		   const struct op_record *record);
void op_spans_give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns);
void op_spans_forget(struct op_open_spans *spans);
