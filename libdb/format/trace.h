/*
 * A trace is a list of what threads did, in order of time. This file defines a trace's events, and
 * the block that stores a run of them. doc/format.md gives the bytes.
 */
#pragma once

#include "libdb/format/block.h"
#include "libutil/intern.h"

/* The groups in which the user turns kinds of event on and off. */
enum op_trace_group {
	OP_GROUP_SCHED,
	OP_GROUP_LOCK,
	OP_GROUP_IO,
	OP_GROUP_IPC,
	OP_GROUP_FAULT,
	OP_GROUP_USER,
	OP_GROUP_FUNCTION,
	OP_GROUP_TRACE, /* Events about the trace itself. These are always on. */
	OP_GROUP_COUNT,
};

/* The numbers are stored. doc/format.md says what `subject` and `result` mean for each kind. */
enum op_trace_kind {
	OP_TRACE_LOST,	 /* Records were lost here. */
	OP_TRACE_RESUME, /* Tracing started, or went on after a pause. */
	OP_TRACE_PAUSE,
	OP_TRACE_STOP,	/* The trace ended normally. */
	OP_TRACE_LIMIT, /* The trace ended because it reached its limit on size. */
	OP_TRACE_NAME,	/* `text` is the thread's name from now on. */
	OP_TRACE_FOUND, /* The thread already existed when tracing started or resumed. */
	OP_TRACE_START, /* The thread was created. */
	OP_TRACE_EXEC,
	OP_TRACE_EXIT,
	OP_TRACE_RUN,	  /* The thread got a CPU. */
	OP_TRACE_BLOCK,	  /* The thread left its CPU to sleep. */
	OP_TRACE_PREEMPT, /* The thread left its CPU while it was still runnable. */
	OP_TRACE_WAKE,	  /* The thread was woken. */
	OP_TRACE_FUTEX,	  /* The thread waited on a futex. */
	OP_TRACE_KILL,	  /* The thread sent a signal. */
	OP_TRACE_SIGNAL,  /* The thread received a signal. */
	OP_TRACE_MINOR_FAULT,
	OP_TRACE_MAJOR_FAULT,
	OP_TRACE_MARK,	       /* A bookmark. */
	OP_TRACE_REGION_BEGIN, /* The program began a region with libopscope. */
	OP_TRACE_REGION,       /* Such a region ended. */
	OP_TRACE_CALL,	       /* A call of a probed function ended. */
	OP_TRACE_FUTEX_WAKE,   /* The thread woke the waiters on a futex, as an unlock does. */
	/* System calls on a descriptor. */
	OP_TRACE_READ = 32,
	OP_TRACE_WRITE,
	OP_TRACE_PREAD,
	OP_TRACE_PWRITE,
	OP_TRACE_READV,
	OP_TRACE_WRITEV,
	OP_TRACE_PREADV,
	OP_TRACE_PWRITEV,
	OP_TRACE_FSYNC,
	OP_TRACE_FDATASYNC,
	OP_TRACE_SENDFILE,
	OP_TRACE_SPLICE,
	OP_TRACE_COPY_FILE_RANGE,
	OP_TRACE_SENDTO,
	OP_TRACE_RECVFROM,
	OP_TRACE_SENDMSG,
	OP_TRACE_RECVMSG,
	OP_TRACE_SENDMMSG,
	OP_TRACE_RECVMMSG,
	OP_TRACE_ACCEPT,
	OP_TRACE_CONNECT,
	OP_TRACE_KINDS = 64,
};

/* The bits of an event's `flags`. The numbers are stored. */
enum op_trace_flag {
	OP_TRACE_UNFINISHED = 1, /* Its end was not seen, as when the trace stops first. */
	OP_TRACE_READS = 2,	 /* `result` is a count of bytes read, or a negated errno. */
	OP_TRACE_WRITES = 4,	 /* `result` is a count of bytes written, or a negated errno. */
	OP_TRACE_IS_IPC = 8,	 /* The descriptor is a pipe or a socket. */
	OP_TRACE_ASLEEP = 16,	 /* The thread was asleep when it was found. */
	OP_TRACE_UNINTERRUPTIBLE = 32, /* The sleep is uninterruptible (state D). */
	OP_TRACE_BY_INTERRUPT = 64,    /* An interrupt woke the thread. */
	OP_TRACE_JOINS = 128,	       /* The futex wait is for another thread to exit. */
	OP_TRACE_ANONYMOUS = 256,      /* `place` is in memory that no file backs. */
};

struct op_trace_kind_info {
	const char *name; /* NULL for a number that is not in use. */
	/* A bit for each group that it can be in; the lowest is its usual group. */
	unsigned groups;
	bool has_duration;
};

extern const struct op_trace_kind_info op_trace_kinds[OP_TRACE_KINDS];
extern const char *const op_trace_groups[OP_GROUP_COUNT + 1]; /* The names, and then NULL. */

/*
 * An errno from this one up (ERESTARTSYS) means that a signal interrupted the call, which the
 * kernel may restart.
 */
#define OP_FIRST_RESTART_CODE 512
#define OP_TRACE_FIELDS 10

/* One event. An event that has a duration is stored when it ends, and `time_ns` is its end. */
struct op_trace_event {
	uint64_t time_ns;
	enum op_trace_kind kind;
	const char *text; /* The name of a thread, file, region, function or bookmark; or NULL. */
	union {
		struct {
			uint64_t duration_ns, pid, tid, cpu, subject;
			int64_t result;
			uint64_t flags; /* A set of enum op_trace_flag. */
			uint64_t stack; /* The node of the innermost frame, or 0. */
			uint64_t place; /* The node of the data that was touched, or 0. */
			uint64_t cut;	/* The stack's enum op_cut. */
		};
		uint64_t fields[OP_TRACE_FIELDS]; /* The same members, for the encoder. */
	};
};

static inline enum op_trace_group op_trace_group_of(const struct op_trace_event *event)
{
	return event->flags & OP_TRACE_IS_IPC
		       ? OP_GROUP_IPC
		       : (enum op_trace_group)__builtin_ctz(op_trace_kinds[event->kind].groups);
}

/*
 * Collects events, in order of time, for one block. Each field is stored as its difference from the
 * last event of the same kind. A zeroed encoder is empty.
 */
struct op_trace_encoder {
	size_t count; /* How many events it holds. */
	/* The time of the last event, and the columns' values in the last event of each kind. */
	uint64_t time_ns, last[OP_TRACE_KINDS][OP_TRACE_FIELDS + 1];
	struct op_buffer kinds, changes, times, texts, columns[OP_TRACE_FIELDS + 1];
	struct op_strings strings;
	OP_VEC(const char *) numbered; /* The block's distinct texts, which `strings` owns. */
	struct op_index index;	       /* Finds a text in `numbered`. */
};

/* Adds an event, which must be no earlier than the last. Its text is copied. */
void op_trace_encode(struct op_trace_encoder *encoder, const struct op_trace_event *event);
/* Appends a block unless the encoder is empty. Then it empties the encoder and frees its memory. */
void op_trace_put_block(struct op_codec *codec, struct op_buffer *out,
			struct op_trace_encoder *encoder);
void op_trace_encoder_deinit(struct op_trace_encoder *encoder);

/* The visitor may change the event, which lasts only for the call. */
typedef void op_trace_visitor(void *context, struct op_trace_event *event);
/*
 * Visits each event of a block, except those of kinds that this release does not know. Returns
 * false if the payload is damaged.
 */
bool op_trace_take(struct op_cursor payload, op_trace_visitor *visit, void *context);
