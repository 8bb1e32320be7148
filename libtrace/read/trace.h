/*
 * Reads a stored trace as a stream. It passes the selected events to a sink in order of time, works
 * out the states that the threads go through, and symbolizes the events' stacks and data.
 */
#pragma once

#include "libpp/model/profile.h"

enum op_thread_state {
	OP_STATE_UNKNOWN, /* Tracing was paused, or records were lost. */
	OP_STATE_RUNNING,
	OP_STATE_WAITING, /* The thread is runnable, and waits for a CPU. */
	OP_STATE_SLEEPING,
	OP_STATE_UNINTERRUPTIBLE, /* State D, which usually means a wait for the disk. */
	OP_STATE_COUNT,
};

/* One end of a time range in a trace. A zeroed bound sets no limit. */
struct op_trace_bound {
	enum { OP_BOUND_NONE, OP_BOUND_OFFSET, OP_BOUND_WALL, OP_BOUND_MARK } kind;
	uint64_t ns;	  /* The offset from the trace's start, or the wall-clock time. */
	const char *mark; /* The bookmark's text, for OP_BOUND_MARK. */
};

/* Which events to select. A zeroed filter selects all of them. */
struct op_trace_filter {
	const char *set;	/* The set of samples to read; NULL for the current set. */
	struct op_list threads; /* Thread IDs, and globs for thread names. */
	unsigned groups;	/* A bit for each enum op_trace_group; 0 for all. */
	struct op_trace_bound since, until;
};

/*
 * Parses an offset from the trace's start, mark:TEXT, or a time of day. `flag` names the flag in an
 * error. The bound borrows from `text`.
 */
struct op_error *op_trace_bound_parse(const char *flag, const char *text,
				      struct op_trace_bound *bound);

struct op_trace_thread {
	uint32_t pid, tid;
	const char *name;
	bool is_selected;  /* The filter selects its ID or its present name. */
	bool was_selected; /* Some event or state of it has been selected. */
	bool has_ended;
	enum op_thread_state state;
	/* When `state` began, and the thread's first and last time in the trace. */
	uint64_t since_ns, first_ns, last_ns;
	/* These totals cover only what the filter selects. */
	uint64_t state_ns[OP_STATE_COUNT], blocks, preemptions, minor_faults, major_faults;
};

struct op_trace;

/*
 * Receives what the filter selects. Either callback may be NULL. `event` gets a NULL `thread` for
 * an event that belongs to no thread. `state` is called when a thread leaves `thread->state`.
 */
struct op_trace_sink {
	void (*event)(void *context, struct op_trace *trace, const struct op_trace_thread *thread,
		      const struct op_trace_event *event);
	void (*state)(void *context, struct op_trace *trace, const struct op_trace_thread *thread,
		      uint64_t from_ns, uint64_t until_ns);
	void *context;
};

/*
 * A trace that is being read, or has been. Times count from its start, here and in what the sink
 * receives. Do not move it once reading has begun.
 */
struct op_trace {
	struct op_query query;
	struct op_profile *profile; /* It holds the images, nodes and strings. */
	const struct op_trace_filter *filter;
	struct op_trace_sink sink;

	/* They are NULL until the first event. `description` says what could not be traced. */
	const char *host, *description;
	uint64_t kinds;			    /* A bit for each enum op_trace_kind that was on. */
	uint64_t origin_ns, origin_wall_ns; /* The start, on the monotonic and wall clocks. */
	uint64_t end_ns;		    /* The time of the last event that was read. */
	/* The filter's range. A bound at a bookmark is UINT64_MAX until that is found. */
	uint64_t since_ns, until_ns;
	uint64_t gap_until_ns;	   /* The end of the latest stretch in which records were lost. */
	uint64_t events, lost;	   /* How many events were read, and how many records were lost. */
	enum op_trace_kind ending; /* OP_TRACE_STOP or OP_TRACE_LIMIT; 0 if the trace breaks off. */
	OP_VEC(struct op_trace_thread *) threads; /* In order of appearance; they are owned. */
	struct op_map by_tid;			  /* The latest thread to have each ID. */
	struct op_map sites;			  /* op_trace_site's cache. */
	struct op_map releases;			  /* holders.c's record of each futex. */
};

/*
 * Reads the whole trace into `sink`. The trace borrows `filter`. Call op_trace_deinit afterwards,
 * even on failure.
 */
struct op_error *op_trace_read(struct op_trace *trace, const char *session_dir,
			       const struct op_trace_filter *filter, struct op_trace_sink sink,
			       const struct op_notes *notes);
void op_trace_deinit(struct op_trace *trace);
/* Whether the scheduler's events were traced, from which the threads' states follow. */
bool op_trace_has_states(const struct op_trace *trace);
/* Tells the user what was lost, damaged or not traced, and whether the trace ended early. */
void op_trace_explain(const struct op_trace *trace, const struct op_notes *notes);

/* A time for which one thread held a lock that another waited for. These are in holders.c. */
struct op_trace_hold {
	const struct op_trace_thread *thread;
	uint64_t stack; /* Where it released the lock. */
	uint64_t released_ns, held_ns;
};

#define OP_MOST_HOLDS 32 /* Only the last of the holders in one wait are known. */

void op_trace_note_release(struct op_trace *trace, const struct op_trace_thread *thread,
			   const struct op_trace_event *event);
/* Fills `holds` for the futex wait that the sink was just given, and returns their number. */
size_t op_trace_holds(struct op_trace *trace, const struct op_trace_event *wait,
		      struct op_trace_hold holds[OP_MOST_HOLDS]);
/* Finds the longest of those. Returns false if there is none. */
bool op_trace_longest_hold(struct op_trace *trace, const struct op_trace_event *wait,
			   struct op_trace_hold *longest);

/*
 * The rest is in names.c. Its strings live as long as the trace.
 *
 * A site is the code that an event's stack points to. Its strings are interned, so `function` and
 * `chain` can be compared by address.
 */
struct op_trace_site {
	/*
	 * The innermost function outside the C and C++ libraries, or else the library's entry
	 * point. It is NULL if there is no stack.
	 */
	const char *function;
	/* A few callers, from the entry into such a library outwards: "a < b < c". */
	const char *chain;
	const char *waits_for; /* For a futex: "lock", "condition", "semaphore" or "barrier". */
};

/* Symbolizes an event's `stack`. */
struct op_trace_site op_trace_site(struct op_trace *trace, uint64_t stack);
/*
 * Names the data that an event touched: a variable with any offset in it, or else the mapping.
 * Returns NULL if the event has no such place.
 */
const char *op_trace_data_name(struct op_trace *trace, const struct op_trace_event *event,
			       bool *is_variable);
/* Returns "join" for a wait for a thread's exit, and otherwise the site's `waits_for`. */
const char *op_trace_futex_kind(struct op_trace *trace, const struct op_trace_event *event);
/* Returns a name such as "SIGINT". A received SIGKILL is "fatal", since any signal may cause it. */
const char *op_trace_signal_name(struct op_trace *trace, const struct op_trace_event *event);
const char *op_trace_state_name(enum op_thread_state state);
