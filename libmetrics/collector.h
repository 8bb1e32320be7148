/*
 * The collector takes all the metrics of a machine, from its start until it is freed. A sweep has
 * two steps: gathering, which reads the kernel's files and may wait for them, and storing, which
 * does not. If a sweep is gathered and not stored, its amounts go into the next. It is not
 * thread-safe.
 */
#pragma once

#include "libmetrics/common/sweep.h"

struct op_collecting {
	bool keeps_command_lines;
	/* What stands before /proc and /sys: "", or a test's made-up machine. It is borrowed. */
	const char *root;
};

struct op_collector;

/* Takes the first readings. */
struct op_collector *op_collector_new(const struct op_collecting *how);
void op_collector_free(struct op_collector *collector);

/* Returns a descriptor to poll, or -1. When it is readable, call `op_collector_drain`. */
int op_collector_fd(const struct op_collector *collector);
void op_collector_drain(struct op_collector *collector);
void op_collector_gather(struct op_collector *collector);
void op_collector_store(struct op_collector *collector, struct op_sweep *sweep);

/* Returns the time that its BPF programs have run for, in the threads that they report on. */
uint64_t op_collector_bpf_ns(const struct op_collector *collector);
