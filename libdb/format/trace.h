/* The events of a trace, and the block that stores a run of them. See doc/format.md. */
#pragma once

#include "libdb/format/block.h"
#include "libutil/intern.h"

enum op_trace_group {
	OP_GROUP_SCHED,
	OP_GROUP_LOCK,
	OP_GROUP_IO,
	OP_GROUP_IPC,
	OP_GROUP_FAULT,
	OP_GROUP_USER,
	OP_GROUP_FUNCTION,
	OP_GROUP_TRACE, /* about the trace itself; always on */
	OP_GROUP_COUNT,
};

/* The numbers are stored. doc/format.md says what `subject` and `result` are for each. */
enum op_trace_kind {
	OP_TRACE_LOST,
	OP_TRACE_RESUME,
	OP_TRACE_PAUSE,
	OP_TRACE_STOP,
	OP_TRACE_LIMIT,
	OP_TRACE_NAME,
	OP_TRACE_FOUND,
	OP_TRACE_START,
	OP_TRACE_EXEC,
	OP_TRACE_EXIT,
	OP_TRACE_RUN,
	OP_TRACE_BLOCK,
	OP_TRACE_PREEMPT,
	OP_TRACE_WAKE,
	OP_TRACE_FUTEX,
	OP_TRACE_KILL,
	OP_TRACE_SIGNAL,
	OP_TRACE_MINOR_FAULT,
	OP_TRACE_MAJOR_FAULT,
	OP_TRACE_MARK,
	OP_TRACE_REGION_BEGIN,
	OP_TRACE_REGION,
	OP_TRACE_CALL,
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

enum op_trace_flag {
	OP_TRACE_UNFINISHED = 1, /* it had not ended when the thread or the trace did */
	OP_TRACE_READS = 2,	 /* `result` is a count of bytes, unless it is below zero */
	OP_TRACE_WRITES = 4,
	OP_TRACE_IS_IPC = 8,
	OP_TRACE_ASLEEP = 16,
	OP_TRACE_UNINTERRUPTIBLE = 32,
	OP_TRACE_BY_INTERRUPT = 64,
	OP_TRACE_JOINS = 128,	  /* the futex is the end of a thread */
	OP_TRACE_ANONYMOUS = 256, /* `place` is in memory that no file backs */
};

struct op_trace_kind_info {
	const char *name; /* NULL for a number that is not in use */
	unsigned groups;  /* a bit for each; the lowest is its own */
	bool has_duration;
};

extern const struct op_trace_kind_info op_trace_kinds[OP_TRACE_KINDS];
extern const char *const op_trace_groups[OP_GROUP_COUNT + 1]; /* ends with NULL */

#define OP_FIRST_RESTART_CODE 512 /* from this error on, a call was interrupted, to begin again */
#define OP_TRACE_FIELDS 10

/* One that takes time is stored when it ends. */
struct op_trace_event {
	uint64_t time_ns;
	enum op_trace_kind kind;
	const char *text; /* NULL for none */
	union {
		struct {
			uint64_t duration_ns, pid, tid, cpu, subject;
			int64_t result;
			uint64_t flags;
			uint64_t stack; /* The node of the innermost frame, or 0. */
			uint64_t
				place; /* A node that stands for the data that was touched, or 0. */
			uint64_t cut;  /* enum op_cut, for the stack */
		};
		uint64_t fields[OP_TRACE_FIELDS];
	};
};

static inline enum op_trace_group op_trace_group_of(const struct op_trace_event *event)
{
	return event->flags & OP_TRACE_IS_IPC
		       ? OP_GROUP_IPC
		       : (enum op_trace_group)__builtin_ctz(op_trace_kinds[event->kind].groups);
}

/* Collects events, in order of time, for one block. Zeroed is empty. */
struct op_trace_encoder {
	size_t count;
	uint64_t time_ns, last[OP_TRACE_KINDS][OP_TRACE_FIELDS + 1];
	struct op_buffer kinds, changes, times, texts, columns[OP_TRACE_FIELDS + 1];
	struct op_strings strings;
	OP_VEC(const char *) numbered;
	struct op_index index;
};

void op_trace_encode(struct op_trace_encoder *encoder, const struct op_trace_event *event);
/* Both leave the encoder empty, with its memory freed. The first writes nothing if it was. */
void op_trace_put_block(struct op_codec *codec, struct op_buffer *out,
			struct op_trace_encoder *encoder);
void op_trace_encoder_deinit(struct op_trace_encoder *encoder);

/* The visitor may change the event. Kinds that this release does not know are skipped. */
typedef void op_trace_visitor(void *context, struct op_trace_event *event);
bool op_trace_take(struct op_cursor payload, op_trace_visitor *visit, void *context);
