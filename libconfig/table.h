/*
 * The table of settings, and the typed struct into which their values are parsed.
 *
 * The flags and help of opctl and operf, the settings files and `opctl --status` all follow the
 * table. To add a setting, give it an ID and a field here, a row in table.c and an entry in
 * doc/man/opctl.1.
 */
#pragma once

#include "libconfig/types.h"
#include "libdb/disk.h"
#include "libpmu/events/event.h"

/* The help, a stored file and --status list the settings in this order. */
enum op_setting_id {
	OP_SET_PRESET,
	OP_SET_EVENT,
	OP_SET_FREQUENCY,
	OP_SET_CPUS,
	OP_SET_SEPARATE,
	OP_SET_VMLINUX,
	OP_SET_IMAGE,
	OP_SET_CALLGRAPH,
	OP_SET_UNWIND,
	OP_SET_STACK_SIZE,
	OP_SET_KERNEL_RANGE,
	OP_SET_BUFFER_SIZE,
	OP_SET_BUFFER_WATERSHED,
	OP_SET_CPU_BUFFER_SIZE,
	OP_SET_READ_GROUP,
	OP_SET_READ_USER,
	OP_SET_WINDOW,
	OP_SET_MAX_SIZE,
	OP_SET_RETAIN,
	OP_SET_KEEP_FREE,
	OP_SET_MAX_CPU,
	OP_SET_MAX_MEMORY,
	OP_SET_PRECISE,
	OP_SET_DATA_ADDRESSES,
	OP_SET_BRANCHES,
	OP_SET_WATCH,
	OP_SET_COMMAND_LINES,
	OP_SET_SCRIPTS,
	OP_SETTING_COUNT,
};

enum op_unwind_choice { OP_CHOOSE_AUTO, OP_CHOOSE_BPF, OP_CHOOSE_DWARF, OP_CHOOSE_FRAME_POINTERS };

/* What the setting "watch" can list, as bits. */
enum op_watched {
	OP_WATCHES_METRICS = 1,
	OP_WATCHES_MEMORY = 2,
	OP_WATCHES_IO = 4,
	OP_WATCHES_WAITS = 8
};

/*
 * The value of every setting, with the preset and the defaults filled in. The struct owns its
 * strings and lists. Each value is within its range, but nothing has been checked against this
 * machine.
 */
struct op_config {
	unsigned preset; /* enum op_preset */
	struct op_events events;
	uint64_t frequency; /* Samples a second on a busy CPU, for events with no count. */
	struct op_cpu_choice cpus;
	unsigned separate;	  /* enum op_separate */
	char *vmlinux;		  /* The path of the kernel's ELF image, or NULL. */
	struct op_list images;	  /* Only these binaries are recorded; all are if it is empty. */
	uint64_t stack_depth;	  /* The most frames in a call stack; 0 records no stacks. */
	unsigned unwind;	  /* enum op_unwind_choice */
	uint64_t stack_bytes;	  /* How much of a user stack is copied for DWARF unwinding. */
	uint64_t kernel_range[2]; /* Only these kernel addresses are symbolized; zeros mean all. */
	/* These three count samples. With 0, the size follows from the sampling rate. */
	uint64_t queue_samples;	    /* The capacity of the daemon's queue. */
	uint64_t watershed_samples; /* A ring is drained when it has only this much room left. */
	uint64_t ring_samples;	    /* The capacity of each CPU's ring. */
	char *read_group;   /* The name or number of a group that may read the session, or NULL. */
	uint64_t read_user; /* The ID of a user who may read the session, or 0. */
	uint64_t window_ns;
	uint64_t max_bytes;  /* The limit on the session directory's size; 0 for none. */
	uint64_t retain_ns;  /* The limit on the age of samples; 0 for none. */
	double max_cpu;	     /* The daemon's budget, in percent of all CPUs; 0 for none. */
	uint64_t max_memory; /* Its budget in bytes; 0 for none, or OP_AUTO_SIZE. */
	struct op_keep_free keep_free; /* How much of the file system must stay free. */
	uint64_t precise; /* perf's precise_ip level. It applies only if it was given. */
	bool data_addresses, branches;
	unsigned watched;   /* A set of enum op_watched. */
	bool command_lines; /* The processes' arguments are stored with the metrics. */
	bool scripts;	    /* Samples in interpreters get script frames. */

	/* Whether the user set each setting, rather than the preset or the default. */
	bool is_given[OP_SETTING_COUNT];
};

extern const struct op_setting op_setting_table[OP_SETTING_COUNT];
/* The name of each enum op_preset, and then NULL. */
extern const char *const op_preset_names[OP_PRESET_COUNT + 1];
