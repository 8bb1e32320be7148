/*
 * Internal to the tracer: its state, and what it knows of each thread.
 *
 * An event with a duration is stored when it ends. Until then it is "open": an open call is a
 * system call, and an open span is a call of a probed function or a region of libopscope. A kernel
 * TID is a thread's ID in the initial PID namespace, which is how tracepoints name a thread.
 */
#pragma once

#include "libtrace/record/tracing.h"

/* A system call that has begun. */
struct op_open_call {
	uint64_t number, start_ns;	       /* `number` is a SYS_* number. */
	const struct op_traced_call *on_files; /* NULL for a futex wait. */
	uint32_t fds[3];	 /* The descriptors that it reads, writes and otherwise uses. */
	uint64_t address, flags; /* A futex's address, and its event's enum op_trace_flag. */
	/*
	 * When /proc showed the call, or 0 if a probe did. An exit before that time belongs to an
	 * earlier call.
	 */
	uint64_t known_from_ns;
	struct op_held *stack, *place; /* A futex wait's stack and data; each is owned or NULL. */
	bool is_open;		       /* If it is false, the thread is in no traced call. */
};

/* A function or a region that has begun. */
struct op_open_span {
	char *name; /* It is owned. */
	/* `sp` is the stack pointer at a function's entry; 0 for a region. */
	uint64_t start_ns, sp;
	/* When it last took a jump that may leave it, or 0. It ended then if no exit is seen. */
	uint64_t jumped_ns;
};

/* A stack of open spans, with the innermost last. */
struct op_open_spans {
	struct op_open_span *at;
	size_t len, cap;
};

struct op_traced_thread {
	uint32_t pid, tid, kernel_tid, cpu; /* `kernel_tid` is 0 until a tracepoint reveals it. */
	char comm[32];
	bool is_gone;		 /* It has exited, and is freed when the window closes. */
	bool is_uninterruptible; /* The sleep that it is about to enter is uninterruptible. */
	struct op_open_call call;
	struct op_open_spans functions, regions;
	struct op_map files; /* The file that each descriptor was last known to refer to. */
};

/* The pointers to the recorder's parts are borrowed. */
struct op_tracer {
	struct op_tracing *tracing;
	struct op_processes *processes;
	struct op_stacks *stacks;
	size_t stack_size; /* How many bytes of a blocked thread's stack to read. */
	struct op_tally *tally;
	const struct op_notes *notes;

	struct op_map threads, by_kernel_tid; /* `threads` is keyed by TID, and owns them. */
	/* By SYS_* number; NULL if not traced. */
	const struct op_traced_call *calls[OP_MOST_CALLS];
	bool is_on;	       /* Tracing has started, and is not paused. */
	bool has_stopped;      /* The trace has ended for good. */
	bool sees_kernel_tids; /* The tracer is in the initial PID namespace. */
	bool has_met_32_bit;   /* The warning about 32-bit programs has been given. */
	/* Records before this time may be lost, so no call or function is opened before it. */
	uint64_t gap_until_ns;

	struct op_trace_encoder encoder;
	struct op_codec codec;
	struct op_buffer blocks; /* The finished blocks of the open window. */
	uint64_t now_ns;	 /* The time of the latest event. */
	uint64_t resumed_ns;	 /* When tracing last started, paused or stopped. */
	uint64_t stored_ns;	 /* The time of the last event in a finished block. */
	uint64_t stored_bytes;	 /* The size of all finished blocks. */
	struct op_map
		awaited; /* The futexes that a thread has waited on, by process and address. */
};

/*
 * These are in log.c. The first stores an event if tracing is on and its kind is wanted. It fills
 * in the IDs and the CPU from `thread`, unless that is NULL.
 */
void op_tracer_put(struct op_tracer *tracer, const struct op_traced_thread *thread,
		   struct op_trace_event *event);
/* Finishes the open block. If the block would pass the size limit, it ends the trace instead. */
void op_tracer_end_block(struct op_tracer *tracer);
bool op_tracer_is_window_full(const void *tracer);

/* These are in calls.c. The first fills `tracer->calls`. */
void op_calls_init(struct op_tracer *tracer);
/* Takes a record of a system call's entry or exit, or one from the BPF program. */
void op_calls_feed(struct op_tracer *tracer, struct op_traced_thread *thread,
		   const struct op_record *record);
/* Opens the call that /proc shows the thread to be blocked in, when tracing starts or resumes. */
void op_calls_find(struct op_tracer *tracer, struct op_traced_thread *thread);
/* Stores the thread's open call, if it has one, as unfinished. */
void op_calls_give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns);
/* Drops the open call with no event. `with_files` also drops the names of the descriptors. */
void op_calls_forget(struct op_traced_thread *thread, bool with_files);

/* These are in spans.c. The first takes a record of a probed function, or a libopscope note. */
void op_spans_feed(struct op_tracer *tracer, struct op_traced_thread *thread,
		   const struct op_record *record);
/* Stores all of the thread's open spans as unfinished. */
void op_spans_give_up(struct op_tracer *tracer, struct op_traced_thread *thread, uint64_t now_ns);
/* Drops the spans with no events, and frees their memory. */
void op_spans_forget(struct op_open_spans *spans);
