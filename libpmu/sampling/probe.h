/*
 * A probe is an event of which every occurrence is recorded: a tracepoint, a uprobe, a software
 * event or a BPF program's output. Traces and off-CPU profiles are made from probes. This file
 * describes them, and the sampler (sampler.h) opens them. A record's `layout->probe` says which
 * probe wrote it.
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

/*
 * What a probe reports. A tracepoint's fields are listed as `op_probe_field` numbers them, from 0.
 */
enum op_probe_role {
	OP_PROBE_SWITCH,       /* A thread gets or leaves a CPU. See `op_is_switch`. */
	OP_PROBE_BLOCKING,     /* A thread leaves its CPU: prev_state. */
	OP_PROBE_WAKING,       /* A thread is woken: pid. */
	OP_PROBE_CALL_ENTRY,   /* A system call begins: id, args. */
	OP_PROBE_CALL_EXIT,    /* A system call returns: id, ret. */
	OP_PROBE_FUTEX,	       /* A futex call begins: uaddr, op, val. */
	OP_PROBE_FUTEX_EXIT,   /* A futex call returns: __syscall_nr, ret. */
	OP_PROBE_SIGNAL_SENT,  /* A signal is generated: sig, pid. */
	OP_PROBE_SIGNAL_TAKEN, /* A signal is delivered: sig. */
	OP_PROBE_MINOR_FAULT,
	OP_PROBE_MAJOR_FAULT,
	OP_PROBE_WAIT_SITE,	 /* BPF output: a struct op_bpf_site (bpf/programs/shared.h). */
	OP_PROBE_CALL_OUTPUT,	 /* BPF output: a struct op_bpf_file or op_bpf_call. */
	OP_PROBE_FUNCTION_ENTRY, /* A uprobe at the start of a function. */
	OP_PROBE_FUNCTION_EXIT,	 /* A uprobe at an instruction that leaves the function. */
	OP_PROBE_FUNCTION_JUMP,	 /* A uprobe at a jump that may leave it. */
	OP_PROBE_NOTE,		 /* A program's own note (libctl/notebook.h), not a kernel event. */
};

/* Every tracepoint also has these fields: the running thread's ID, and the interrupt flags. */
enum { OP_FIELD_KERNEL_TID = 3, OP_FIELD_FLAGS, OP_FIELD_COUNT };

struct op_probe {
	enum op_probe_role role;
	struct perf_event_attr attr; /* The sampler adds the attributes that all probes share. */
	/*
	 * The probe owns these. Only a tracepoint may have a filter, and only a uprobe has the path
	 * of a binary; otherwise they are NULL.
	 */
	char *name, *filter, *path;
	/* It is opened on CPUs, so it also fires for tasks that are not watched. */
	bool is_cpu_wide;
	bool with_stack; /* Its records carry the user stack. */
	struct op_open_hook hook;
	/*
	 * It writes no records. It is opened once, and never enabled, only so that its hook runs.
	 */
	bool is_hook_only;
	struct {
		uint16_t offset, size;
	} fields[OP_FIELD_COUNT]; /* Where each field is in a tracepoint's raw data, in bytes. */
};

/*
 * A growable array that owns its probes. Zeroed is empty. It must not change once a sampler has it.
 */
struct op_probes {
	struct op_probe *at;
	size_t len, cap;
};

/*
 * Adds a probe of any role except those of functions and notes. `filter` is NULL, or an expression
 * in the kernel's syntax for tracepoint filters.
 */
struct op_error *op_probes_add(struct op_probes *probes, enum op_probe_role role,
			       const char *filter);
/* Adds a uprobe at an offset in the binary `path`. Its records carry the user stack pointer. */
struct op_error *op_probes_add_function(struct op_probes *probes, enum op_probe_role role,
					const char *name, const char *path, uint64_t file_offset);
/* Sets the probe's filter on a new descriptor, and runs its hook. A failure sets errno. */
bool op_probe_attach(const struct op_probe *probe, int fd, uint32_t cpu);
void op_probes_deinit(struct op_probes *probes);

/*
 * Tells whether this process is in the initial PID namespace. Tracepoints give thread IDs as that
 * namespace sees them, so elsewhere they differ from the `tid` of records.
 */
bool op_sees_kernel_tids(void);

/* Reads a field of a tracepoint's record. `index` is 0, unless the field is an array of words. */
static inline uint64_t op_probe_field(const struct op_record *record, unsigned field,
				      unsigned index)
{
	const struct op_probe *probe = record->layout->probe;
	struct op_cursor at =
		op_cursor_from(record->sample.raw, probe->fields[field].offset + 8 * index);

	return probe->fields[field].size >= 8 ? op_take_u64(&at)
					      : op_take_uint(&at, probe->fields[field].size);
}

/* Tells whether a tracepoint fired in a hard, soft or non-maskable interrupt. */
static inline bool op_probe_in_interrupt(const struct op_record *record)
{
	/* the kernel's TRACE_FLAG_* bits */
	return op_probe_field(record, OP_FIELD_FLAGS, 0) & 0x58;
}

static inline bool op_is_switch(const struct op_record *record)
{
	return record->type == PERF_RECORD_SWITCH || record->type == PERF_RECORD_SWITCH_CPU_WIDE;
}

/* perf's numbers for the stack pointer and the program counter. */
#if defined(__x86_64__)
enum { OP_PERF_REG_SP = 7, OP_PERF_REG_PC = 8 };
#else
enum { OP_PERF_REG_SP = 31, OP_PERF_REG_PC = 32 };
#endif
