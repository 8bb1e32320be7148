/* Turns the records of probes into the events of a trace. It belongs to the recorder's thread. */
#pragma once

#include "bpf/loader.h"
#include "libctl/notebook.h"
#include "libdb/format/trace.h"
#include "libpmu/sampling/probe.h"
#include "librecord/tally/held.h"

/* What to trace. */
struct op_tracing {
	uint64_t kinds[OP_GROUP_COUNT]; /* for each group, a bit for each kind that is on */
	struct op_probes probes;
	struct op_bpf bpf; /* The program that times calls and names their files, if it loaded. */
	struct op_notebook notebook;
	uint64_t most_bytes;

	/* The tracer's, and atomic. */
	bool is_full;
	uint64_t events, lost;
};

static inline bool op_tracing_has(const struct op_tracing *tracing, enum op_trace_kind kind)
{
	uint64_t any = 0;

	for (size_t i = 0; i < OP_GROUP_COUNT; i++)
		any |= tracing->kinds[i];
	return any >> kind & 1;
}

/* A system call on descriptors. Each is an argument's position, from 1; or 0. */
struct op_traced_call {
	int number;
	enum op_trace_kind kind;
	uint8_t reads, writes, other;
};

extern const struct op_traced_call op_traced_calls[]; /* ends with a kind of 0 */
/* The kernel's filter for the futex operations that wait. The caller frees it. */
char *op_futex_waits_filter(void);

struct op_tracer;

/* The arguments are borrowed. */
struct op_tracer *op_tracer_new(struct op_tracing *tracing, struct op_processes *processes,
				struct op_stacks *stacks, size_t stack_size, struct op_tally *tally,
				const struct op_notes *notes);
void op_tracer_free(struct op_tracer *tracer); /* Accepts NULL. */

/* A probe's record, or a FORK, EXIT or COMM. */
void op_tracer_feed(struct op_tracer *tracer, const struct op_record *record);
/* `change` is OP_TRACE_RESUME, OP_TRACE_PAUSE or OP_TRACE_STOP. */
void op_tracer_watch(struct op_tracer *tracer, enum op_trace_kind change, uint64_t now_ns);
/* Between the two times. If some were dropped after they left the rings, files are named anew. */
void op_tracer_lose(struct op_tracer *tracer, uint64_t count, uint64_t now_ns, uint64_t until_ns,
		    bool has_dropped);
void op_tracer_mark(struct op_tracer *tracer, const char *text,
		    uint64_t now_ns); /* From no known thread. */

bool op_tracer_is_window_full(const struct op_tracer *tracer);
/* The window's blocks. Their nodes are the tally's, so this comes before that window is closed. */
struct op_buffer op_tracer_close_window(struct op_tracer *tracer);
