/*
 * The kernel's records, decoded. A ring and a perf.data file hold the same bytes, and what those
 * mean depends on the attributes of the event that wrote them: its layout.
 */
#pragma once

#include "libutil/cursor.h"
#include "libutil/map.h"

#include <linux/perf_event.h>

#define OP_NO_CPU UINT32_MAX
/* Newer than the oldest supported kernel's headers. */
#define OP_SAMPLE_CGROUP (1ULL << 21)
#define OP_FORMAT_LOST (1ULL << 4)
#define OP_RECORD_CGROUP 19
/* The drain sets this bit, which the kernel does not use, in the `misc` of a sample whose copy of
 * the stack it has shortened. */
#define OP_MISC_SHORTENED (1 << 12)

struct op_layout {
	uint64_t sample_type, read_format, branch_sample_type, user_regs_mask;
	uint64_t period; /* for samples that do not carry one */
	uint32_t event;	 /* the number by which the recorder knows the event */
	bool sample_id_all;
	const struct op_probe *probe; /* NULL unless it is one */
};

struct op_layout op_layout_of(const struct perf_event_attr *attr, uint32_t event);

/* A stream of records: one event's, or those of several, told apart by their IDs. */
struct op_stream {
	struct op_layout first;
	struct op_map layout_by_id; /* borrowed layouts; empty if `first` is the only one */
	uint32_t cpu;		    /* for records that do not say */
};

/* Pointers and cursors point into the record's own bytes. */
struct op_sample {
	uint64_t address, weight, cgroup_id;
	uint64_t data_address, data_source; /* 0 where the record does not tell */
	uint32_t latency;
	struct op_cursor chain;	    /* the kernel's call chain, with its context markers */
	struct op_cursor user_regs; /* those in `user_regs_mask`; empty in a kernel thread */
	struct op_cursor user_stack;
	struct op_cursor raw;
	struct op_cursor branches; /* the latest first, three words each: from, to and flags */
	struct op_cursor counts;   /* PERF_SAMPLE_READ */
	const uint8_t *stack_field, *stack_field_end; /* all of PERF_SAMPLE_STACK_USER, or NULL */
	bool user_is_32_bit;
};

struct op_mmap {
	uint64_t start, size, file_offset;
	uint64_t device, inode, generation; /* 0 if the record does not tell */
	struct op_cursor build_id;
	const char *path;
	bool executable;
};

struct op_record {
	uint64_t time_ns;
	uint32_t type; /* PERF_RECORD_* */
	uint32_t pid, tid, cpu;
	uint16_t misc;
	const struct op_layout *layout;
	union {
		struct op_sample sample;
		struct op_mmap mmap; /* MMAP and MMAP2 */
		const char *comm;
		struct {
			uint32_t pid, tid;
		} parent;      /* FORK and EXIT */
		uint64_t lost; /* LOST and LOST_SAMPLES */
		struct {
			uint64_t start, size;
			const char *name;
			bool removed;
		} ksymbol;
		struct {
			uint64_t id;
			const char *path;
		} cgroup;
	};
};

/* The bytes of the next record, header included. Overruns if its size is impossible. */
static inline struct op_cursor op_take_record(struct op_cursor *in)
{
	struct op_cursor header = op_cursor_from(*in, offsetof(struct perf_event_header, size));
	uint64_t size = op_take_u16(&header);

	return op_take_part(in, size < sizeof(struct perf_event_header) ? UINT64_MAX : size);
}

/* False if the record is damaged. Of a type not named above, only the common fields are set. */
bool op_decode_record(const struct op_stream *stream, struct op_cursor bytes,
		      struct op_record *record);

static inline bool op_record_in_kernel(const struct op_record *record)
{
	return (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}
