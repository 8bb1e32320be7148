/*
 * The monitor is the source of a live recording's metrics. It runs a collector (collector.h) on a
 * thread of its own, so that nothing in /proc or /sys can hold up the recorder. Any thread may call
 * it.
 */
#pragma once

#include "libmetrics/collector.h"

struct op_monitor;

/* It starts stopped. */
struct op_monitor *op_monitor_new(struct op_collecting how);
void op_monitor_free(struct op_monitor *monitor); /* Accepts NULL. */
/* The result lasts as long as the monitor. */
struct op_metric_source *op_monitor_source(struct op_monitor *monitor);

/* What its BPF programs cost, which no process is charged with. */
struct op_bpf_cost {
	uint64_t cpu_ns, bytes;
};

/* Accepts NULL. The figures are those of the last sweep or drain. */
struct op_bpf_cost op_monitor_cost(struct op_monitor *monitor);
/* Adds lines for --status about what the last sweep lacked, and about late sweeps. Accepts NULL. */
void op_monitor_describe(struct op_monitor *monitor, struct op_list *lines);
