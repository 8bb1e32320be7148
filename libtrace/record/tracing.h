/*
 * The tracer turns the records of probes (tracepoints, uprobes and a BPF program's output) into the
 * events of a trace. It runs on the recorder's thread.
 */
#pragma once

#include "bpf/loader.h"
#include "libctl/notebook.h"
#include "libdb/format/trace.h"
#include "libpmu/sampling/probe.h"
#include "librecord/observer.h"

/* What to trace, and the tracer's progress. */
struct op_tracing {
	/* For each group, a bit for each kind of event that is on. */
	uint64_t kinds[OP_GROUP_COUNT];
	struct op_probes probes;
	struct op_bpf bpf; /* The program that times calls and names their files, if it loaded. */
	struct op_notebook notebook; /* It carries the marks and regions of libopscope's users. */
	uint64_t most_bytes;	     /* The limit on the size of the trace's blocks. */

	/* The tracer writes these atomically, so that another thread can read them. */
	bool is_full;	       /* The trace has reached `most_bytes`, and has stopped. */
	uint64_t events, lost; /* How many events were stored, and how many records were lost. */
};

/* Whether this kind of event is on in any group. */
static inline bool op_tracing_has(const struct op_tracing *tracing, enum op_trace_kind kind)
{
	uint64_t any = 0;

	for (size_t i = 0; i < OP_GROUP_COUNT; i++)
		any |= tracing->kinds[i];
	return any >> kind & 1;
}

/* A system call that works on file descriptors. */
struct op_traced_call {
	int number; /* Its SYS_* number. */
	enum op_trace_kind kind;
	/*
	 * The position, from 1, of the argument with the descriptor that the call reads, writes or
	 * otherwise uses; 0 if there is none.
	 */
	uint8_t reads, writes, other;
};

extern const struct op_traced_call op_traced_calls[]; /* A row with a kind of 0 ends it. */
/* Returns a tracepoint filter that passes the traced futex operations. The caller frees it. */
char *op_futex_filter(const struct op_tracing *tracing);

/* Returns the observer that makes a recording a trace. It borrows `tracing`. */
struct op_observer op_tracing_observer(struct op_tracing *tracing);
