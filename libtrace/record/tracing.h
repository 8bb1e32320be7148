/* Turns the records of probes into the events of a trace. It belongs to the recorder's thread. */
#pragma once

#include "bpf/loader.h"
#include "libctl/notebook.h"
#include "libdb/format/trace.h"
#include "libpmu/sampling/probe.h"
#include "librecord/observer.h"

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

/* The observer that makes a recording a trace. It borrows `tracing`. */
struct op_observer op_tracing_observer(struct op_tracing *tracing);
