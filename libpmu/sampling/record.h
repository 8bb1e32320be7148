/*
 * Decodes the kernel's perf records, which are the same bytes in a ring and in a perf.data file. A
 * record is a sample, or tells of a change such as a fork or a new mapping. Which fields it has
 * depends on the attributes of the event that wrote it; a layout is the part of those attributes
 * that decoding needs. perf_event_open(2) describes the fields.
 */
#pragma once

#include "libutil/cursor.h"
#include "libutil/map.h"

#include <linux/perf_event.h>

/* The `cpu` of a record whose CPU is not known. */
#define OP_NO_CPU UINT32_MAX
/* The oldest supported kernel's headers lack these three. */
#define OP_SAMPLE_CGROUP (1ULL << 21)
#define OP_FORMAT_LOST (1ULL << 4)
#define OP_RECORD_CGROUP 19
/*
 * The recorder sets this bit, which the kernel does not use, in the `misc` of a sample whose stack
 * copy it shortened while taking the sample out of its ring.
 */
#define OP_MISC_SHORTENED (1 << 12)

struct op_layout {
	uint64_t sample_type, read_format, branch_sample_type, user_regs_mask;
	uint64_t period;    /* The weight of a sample that does not carry its own period. */
	uint32_t event;	    /* The event's index among those that are sampled. */
	bool sample_id_all; /* Records other than samples end with a thread, a time and so on. */
	/* What follows a sample's last field is its attachment (sampling.h). */
	bool has_attachments;
	bool is_resource; /* The attachment is a record of bpf/programs/resource_record.h. */
	const struct op_probe *probe; /* It is NULL unless the event is a probe (probe.h). */
};

/* Returns the layout of the records that an event with these attributes writes. */
struct op_layout op_layout_of(const struct perf_event_attr *attr, uint32_t event);

/* Describes a ring or a file, which holds the records of one event or of several. */
struct op_stream {
	struct op_layout first; /* The first event's layout. */
	/* Maps an event's ID to its borrowed layout. It is empty if `first` is the only one. */
	struct op_map layout_by_id;
	uint32_t cpu; /* The CPU of records that do not name one. */
};

/* A field that the record lacks is 0 or empty. Pointers and cursors borrow the record's bytes. */
struct op_sample {
	/*
	 * `address` is the program counter, and `weight` is the period: how many events the sample
	 * stands for.
	 */
	uint64_t address, weight, cgroup_id;
	/* The memory that was accessed, and a union perf_mem_data_src that says what served it. */
	uint64_t data_address, data_source;
	uint32_t latency;	     /* The cost of that access, usually in cycles. */
	struct op_cursor chain;	     /* The kernel's call chain, with its PERF_CONTEXT_* markers. */
	struct op_cursor user_regs;  /* A word for each bit of `user_regs_mask`, or none. */
	struct op_cursor user_stack; /* A copy of the user stack, from the stack pointer up. */
	struct op_cursor raw;	     /* A tracepoint's fields, or a BPF program's output. */
	struct op_cursor branches; /* The latest first, in three words each: from, to and flags. */
	struct op_cursor attachment; /* It is empty if it was lost. */
	struct op_cursor counts;     /* The counters' values, from PERF_SAMPLE_READ. */
	/*
	 * The bounds of the whole PERF_SAMPLE_STACK_USER field. The first is NULL if it is absent.
	 */
	const uint8_t *stack_field, *stack_field_end;
	bool user_is_32_bit;
};

/* A new mapping in a process. `build_id` and `path` borrow the record's bytes. */
struct op_mmap {
	uint64_t start, size, file_offset;
	uint64_t device, inode, generation; /* They are 0 if the record does not tell. */
	struct op_cursor build_id;	    /* A record may have this in place of those three. */
	const char *path;
	bool executable;
};

struct op_record {
	uint64_t time_ns; /* It is 0 if the record does not tell. */
	uint32_t type;	  /* A PERF_RECORD_* value, which selects the member of the union. */
	uint32_t pid, tid, cpu;
	uint16_t misc; /* PERF_RECORD_MISC_* bits. */
	const struct op_layout *layout;
	union {
		struct op_sample sample;
		struct op_mmap mmap; /* MMAP and MMAP2 */
		const char *comm;    /* COMM: the thread's new name. */
		struct {
			uint32_t pid, tid;
		} parent;      /* FORK and EXIT */
		uint64_t lost; /* LOST and LOST_SAMPLES: how many records were lost. */
		struct {
			uint64_t start, size;
			const char *name;
			bool removed;
		} ksymbol; /* KSYMBOL: kernel code, such as a BPF program, that came or went. */
		struct {
			uint64_t id;
			const char *path;
		} cgroup; /* OP_RECORD_CGROUP: a new cgroup. */
	};
};

/* Takes the bytes of the next record, with its header. An impossible size sets `overrun`. */
static inline struct op_cursor op_take_record(struct op_cursor *in)
{
	struct op_cursor header = op_cursor_from(*in, offsetof(struct perf_event_header, size));
	uint64_t size = op_take_u16(&header);

	return op_take_part(in, size < sizeof(struct perf_event_header) ? UINT64_MAX : size);
}

/*
 * Decodes one record, or returns false if it is damaged. For a type that has no member in the
 * union, only the common fields are set.
 */
bool op_decode_record(const struct op_stream *stream, struct op_cursor bytes,
		      struct op_record *record);

static inline bool op_record_in_kernel(const struct op_record *record)
{
	return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}
