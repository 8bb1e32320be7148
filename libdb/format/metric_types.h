/*
 * The metrics that can be stored. A "subject" is something that has metrics, such as a disk or a
 * process, and each kind of subject has its own list of them. The numbers of the kinds, and of each
 * kind's metrics, are stored, so new ones go at the end.
 *
 * To add a metric, give it a name here and a row in metric_types.c, have libmetrics set it, and
 * give it a column in libpp/views/stat_columns.c.
 */
#pragma once

#include "libutil/base.h"

enum op_subject_kind {
	OP_OF_MACHINE,
	OP_OF_CPU,
	OP_OF_DISK,
	OP_OF_NET,
	OP_OF_FILESYSTEM,
	OP_OF_CGROUP,
	OP_OF_PROCESS,	 /* Its number is that of an entry in the table of processes. */
	OP_OF_HAPPENING, /* Its number is an enum op_happening, and its name says what happened. */
	OP_OF_ABSENCE,	 /* Its name says what could not be measured, and why. It has no metrics. */
	OP_SUBJECT_KINDS,
};

#define OP_ALL_SUBJECTS ((1U << OP_SUBJECT_KINDS) - 1) /* A bit for each kind. */

/* A CPU's metrics. They are also the first metrics of the machine, as sums over its CPUs. */
enum op_cpu_metric {
	OP_CPU_USER,
	OP_CPU_SYSTEM,
	OP_CPU_IOWAIT,
	OP_CPU_INTERRUPT,
	OP_CPU_STEAL,
	OP_CPU_IDLE,
	OP_CPU_METRICS,
};

/* The time for which some, or all, of the runnable tasks were stalled for want of a resource. */
enum op_pressure {
	OP_PRESSURE_CPU,
	OP_PRESSURE_MEMORY,
	OP_PRESSURE_MEMORY_FULL,
	OP_PRESSURE_IO,
	OP_PRESSURE_IO_FULL,
	OP_PRESSURES,
};

enum op_machine_metric {
	OP_MACHINE_PRESSURE = OP_CPU_METRICS, /* The first of OP_PRESSURES metrics. */
	OP_MACHINE_CPUS = OP_MACHINE_PRESSURE + OP_PRESSURES,
	OP_MACHINE_RUNNABLE, /* The time that all threads together ran, or waited for a CPU. */
	OP_MACHINE_BLOCKED,
	OP_MACHINE_LOAD,
	OP_MACHINE_SWITCHES,
	OP_MACHINE_FORKS,
	OP_MACHINE_MEMORY,
	OP_MACHINE_USED, /* The memory that is not available to new programs. */
	OP_MACHINE_CACHE,
	OP_MACHINE_DIRTY,
	OP_MACHINE_SLAB,
	OP_MACHINE_SWAP,
	OP_MACHINE_SWAP_USED,
	OP_MACHINE_SWAPPED_IN,
	OP_MACHINE_SWAPPED_OUT,
	OP_MACHINE_FAULTS,
	OP_MACHINE_MAJOR_FAULTS,
	OP_MACHINE_OOM_KILLS,
	OP_MACHINE_TCP_SEGMENTS,
	OP_MACHINE_TCP_RETRANSMITS,
	/* These five leave out virtual devices, whose traffic also passes through a real one. */
	OP_MACHINE_READ,
	OP_MACHINE_WRITTEN,
	OP_MACHINE_DISK_BUSY, /* The busy time of the busiest disk. */
	OP_MACHINE_RECEIVED,
	OP_MACHINE_SENT,
	OP_MACHINE_METRICS,
};

enum op_disk_metric {
	OP_DISK_READ,
	OP_DISK_WRITTEN,
	OP_DISK_READS,
	OP_DISK_WRITES,
	OP_DISK_READ_TIME, /* These two are sums over the operations, from queueing to the end. */
	OP_DISK_WRITE_TIME,
	OP_DISK_BUSY,
	OP_DISK_METRICS,
};

enum op_net_metric {
	OP_NET_RECEIVED,
	OP_NET_SENT,
	OP_NET_PACKETS_RECEIVED,
	OP_NET_PACKETS_SENT,
	OP_NET_DROPS,
	OP_NET_ERRORS,
	OP_NET_METRICS,
};

enum op_filesystem_metric {
	/* It leaves out the free space that is reserved for root, as df does. */
	OP_FILESYSTEM_SIZE,
	OP_FILESYSTEM_USED,
	OP_FILESYSTEM_INODES,
	OP_FILESYSTEM_INODES_USED,
	OP_FILESYSTEM_METRICS,
};

/* A cgroup's metrics include those of its descendants. */
enum op_cgroup_metric {
	OP_CGROUP_CPU,
	OP_CGROUP_CPU_LIMIT,
	OP_CGROUP_THROTTLED,
	OP_CGROUP_THROTTLINGS,
	OP_CGROUP_MEMORY,
	OP_CGROUP_MEMORY_LIMIT,
	OP_CGROUP_OOM_KILLS,
	OP_CGROUP_READ,
	OP_CGROUP_WRITTEN,
	OP_CGROUP_PRESSURE, /* The first of OP_PRESSURES metrics. */
	OP_CGROUP_METRICS = OP_CGROUP_PRESSURE + OP_PRESSURES,
};

enum op_process_metric {
	OP_PROCESS_CPU,
	OP_PROCESS_SYSTEM,    /* The part of its CPU time that was spent in the kernel. */
	OP_PROCESS_RUN_DELAY, /* For how long its threads were ready to run, and had no CPU. */
	OP_PROCESS_READ,      /* These two count only what comes from or goes to storage. */
	OP_PROCESS_WRITTEN,
	OP_PROCESS_FAULTS,
	OP_PROCESS_MAJOR_FAULTS,
	OP_PROCESS_SWITCHES, /* The voluntary ones. */
	OP_PROCESS_PREEMPTIONS,
	OP_PROCESS_RESIDENT,
	OP_PROCESS_SWAPPED,
	OP_PROCESS_THREADS,
	OP_PROCESS_LIVING, /* It is 1 until the process ends, so that a sum counts processes. */
	OP_PROCESS_EXITS,
	OP_PROCESS_FAILURES, /* The exits by a signal, or with a status other than 0. */
	OP_PROCESS_END,
	OP_PROCESS_STATUS, /* As wait(2) gives it. */
	OP_PROCESS_METRICS,
};

enum op_happening {
	OP_BOOT,
	OP_OOM_KILL,
	OP_CRASH,
	OP_RESTART,
	OP_NEW_BUILD,
	OP_HAPPENINGS,
};

enum op_happening_metric { OP_HAPPENING_TIME, OP_HAPPENING_COUNT, OP_HAPPENING_METRICS };

#define OP_MOST_METRICS OP_MACHINE_METRICS

enum op_metric_type {
	OP_COUNTER, /* An amount in a stretch of time. Amounts add up. */
	/* A level at the end of the stretch. Levels add up over subjects, not over time. */
	OP_GAUGE,
	OP_FACT, /* It is kept as a gauge is, but never adds up. */
};

struct op_metric_info {
	enum op_metric_type type;
	/* What a stored 1 is in seconds, in bytes or as a plain number. A time counts from 1970. */
	double unit;
};

struct op_subject_kind_info {
	const struct op_metric_info *metrics;
	unsigned metric_count;
};

extern const struct op_subject_kind_info op_subject_kinds[OP_SUBJECT_KINDS];

/* Returns the word for an enum op_happening, as JSON and CSV spell it. */
const char *op_happening_name(unsigned number);
