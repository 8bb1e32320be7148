/*
 * Probes: events of which every occurrence is recorded. A CPU's probes share a ring, and those that
 * copy stacks share another. A record's layout says which probe wrote it.
 */
#pragma once

#include "libpmu/sampling/record.h"
#include "libutil/error.h"

/* The most raw data, in bytes, that one record of a probe may carry. */
#define OP_LONGEST_PROBE_DATA 2560

/* Lets a higher layer finish each descriptor that the sampler opens, as by attaching a program. */
struct op_open_hook {
	/* Returns false, with errno set, if it fails. NULL means that there is no hook. */
	bool (*run)(const void *context, int fd, uint32_t cpu);
	const void *context;
};

static inline bool op_run_open_hook(const struct op_open_hook *hook, int fd, uint32_t cpu)
{
	return !hook->run || hook->run(hook->context, fd, cpu);
}

/* With the fields of each tracepoint, in the order of `op_probe_field`. */
enum op_probe_role {
	OP_PROBE_SWITCH,
	OP_PROBE_BLOCKING,     /* prev_state */
	OP_PROBE_WAKING,       /* pid */
	OP_PROBE_CALL_ENTRY,   /* id, args */
	OP_PROBE_CALL_EXIT,    /* id, ret */
	OP_PROBE_FUTEX,	       /* uaddr, op, val */
	OP_PROBE_FUTEX_EXIT,   /* __syscall_nr, ret */
	OP_PROBE_SIGNAL_SENT,  /* sig, pid */
	OP_PROBE_SIGNAL_TAKEN, /* sig */
	OP_PROBE_MINOR_FAULT,
	OP_PROBE_MAJOR_FAULT,
	OP_PROBE_SITE, /* a struct op_bpf_site */
	OP_PROBE_FILE, /* a struct op_bpf_file or op_bpf_call */
	OP_PROBE_FUNCTION_ENTRY,
	OP_PROBE_FUNCTION_EXIT, /* at an instruction that leaves it */
	OP_PROBE_FUNCTION_JUMP, /* at one that may */
	OP_PROBE_NOTE,		/* no event of the kernel's: see libctl/notebook.h */
};

/* Every tracepoint has these after its own. */
enum { OP_FIELD_KERNEL_TID = 3, OP_FIELD_FLAGS, OP_FIELD_COUNT };

struct op_probe {
	enum op_probe_role role;
	struct perf_event_attr attr; /* the sampler adds what they all have */
	char *name, *filter, *path;  /* the last two may be NULL */
	bool is_cpu_wide;	     /* it fires for tasks that are not watched, too */
	bool with_stack;
	struct op_open_hook hook;
	/* It writes no records. It is opened once, and never enabled, only so that its hook runs.
	 */
	bool is_hook_only;
	struct {
		uint16_t offset, size;
	} fields[OP_FIELD_COUNT];
};

/* Zeroed is empty. It must not change once a sampler has it. */
struct op_probes {
	struct op_probe *at;
	size_t len, cap;
};

/* Any but those of functions and notes. A tracepoint may have a filter, in the kernel's syntax. */
struct op_error *op_probes_add(struct op_probes *probes, enum op_probe_role role,
			       const char *filter);
struct op_error *op_probes_add_function(struct op_probes *probes, enum op_probe_role role,
					const char *name, const char *path, uint64_t file_offset);
/* Does for a new descriptor what its attributes cannot say. Sets errno if it fails. */
bool op_probe_attach(const struct op_probe *probe, int fd, uint32_t cpu);
void op_probes_deinit(struct op_probes *probes);

/* Tracepoints give thread IDs as the first PID namespace sees them. */
bool op_sees_kernel_tids(void);

/* `index` is into an array of words, or 0. */
static inline uint64_t op_probe_field(const struct op_record *record, unsigned field,
				      unsigned index)
{
	const struct op_probe *probe = record->layout->probe;
	struct op_cursor at =
		op_cursor_from(record->sample.raw, probe->fields[field].offset + 8 * index);

	return probe->fields[field].size >= 8 ? op_take_u64(&at)
					      : op_take_uint(&at, probe->fields[field].size);
}

static inline bool op_probe_in_interrupt(const struct op_record *record)
{
	return op_probe_field(record, OP_FIELD_FLAGS, 0) & 0x58; /* hard, soft or non-maskable */
}

static inline bool op_is_switch(const struct op_record *record)
{
	return record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
}

#if defined(__x86_64__)
enum { OP_PERF_REG_SP = 7, OP_PERF_REG_PC = 8 };
#else
enum { OP_PERF_REG_SP = 31, OP_PERF_REG_PC = 32 };
#endif
