/* Reads a trace: its events in order, with names, and the states that its threads go through. */
#pragma once

#include "libpp/model/profile.h"

enum op_thread_state {
	OP_STATE_UNKNOWN,
	OP_STATE_RUNNING,
	OP_STATE_WAITING, /* for a CPU */
	OP_STATE_SLEEPING,
	OP_STATE_UNINTERRUPTIBLE,
	OP_STATE_COUNT,
};

/* A time in a trace. Zeroed is none. */
struct op_trace_bound {
	enum { OP_BOUND_NONE, OP_BOUND_OFFSET, OP_BOUND_WALL, OP_BOUND_MARK } kind;
	uint64_t ns;
	const char *mark;
};

/* Zeroed lets everything through. */
struct op_trace_filter {
	const char *set;	/* NULL for the current one */
	struct op_list threads; /* IDs, and globs for names */
	unsigned groups;	/* a bit for each */
	struct op_trace_bound since, until;
};

/* A length of time from the trace's start, mark:TEXT, or a time of day. `text` is borrowed. */
struct op_error *op_trace_bound_parse(const char *flag, const char *text,
				      struct op_trace_bound *bound);

struct op_trace_thread {
	uint32_t pid, tid;
	const char *name;
	bool is_selected, was_selected, has_ended;
	enum op_thread_state state;
	uint64_t since_ns, first_ns, last_ns;
	/* Of what is selected. */
	uint64_t state_ns[OP_STATE_COUNT], blocks, preemptions, minor_faults, major_faults;
};

struct op_trace;

/* Gets what the filter selects. `thread` is NULL for an event of none. Either may be NULL. */
struct op_trace_sink {
	void (*event)(void *context, struct op_trace *trace, const struct op_trace_thread *thread,
		      const struct op_trace_event *event);
	void (*state)(void *context, struct op_trace *trace, const struct op_trace_thread *thread,
		      uint64_t from_ns, uint64_t until_ns);
	void *context;
};

/* Its times count from its start. Do not move it once it is being read. */
struct op_trace {
	struct op_query query;
	struct op_profile *profile;
	const struct op_trace_filter *filter;
	struct op_trace_sink sink;

	const char *host, *description; /* NULL until the first event */
	uint64_t kinds;			/* a bit for each that was traced */
	uint64_t origin_ns, origin_wall_ns, end_ns;
	uint64_t since_ns, until_ns, gap_until_ns;
	uint64_t events, lost;
	enum op_trace_kind ending; /* OP_TRACE_STOP or OP_TRACE_LIMIT; 0 if it just breaks off */
	OP_VEC(struct op_trace_thread *) threads;
	struct op_map by_tid;
	struct op_map sites; /* internal */
};

struct op_error *op_trace_read(struct op_trace *trace, const char *session_dir,
			       const struct op_trace_filter *filter, struct op_trace_sink sink,
			       const struct op_notes *notes);
void op_trace_deinit(struct op_trace *trace);
bool op_trace_has_states(const struct op_trace *trace);
/* What a reader must know: what was lost, damaged or not traced, and how it ended. */
void op_trace_explain(const struct op_trace *trace, const struct op_notes *notes);

/* In trace_names.c. The strings live as long as the trace, and equal ones are one pointer. */
struct op_trace_site {
	const char
		*function; /* the innermost that is not the C or C++ library's; NULL if unknown */
	const char *chain; /* from that library's entry outwards */
	const char *waits_for; /* at a futex: "lock", "condition", "semaphore" or "barrier" */
};

struct op_trace_site op_trace_site(struct op_trace *trace, uint64_t stack);
/* A variable, with any offset in it; else the mapping, or NULL. */
const char *op_trace_data_name(struct op_trace *trace, const struct op_trace_event *event,
			       bool *is_variable);
const char *op_trace_futex_kind(struct op_trace *trace,
				const struct op_trace_event *event); /* Or "join". */
const char *op_trace_signal_name(struct op_trace *trace, const struct op_trace_event *event);
const char *op_trace_state_name(enum op_thread_state state);
