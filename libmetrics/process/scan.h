/*
 * Lists the processes from /proc, where BPF cannot. A record then stands for a whole process. No
 * fork or exit is seen, so of a process that has ended only the CPU time is known, as its parent's.
 */
#pragma once

#include "bpf/tasks.h"
#include "libmetrics/common/host.h"

/* A zeroed scan has listed nothing yet. */
struct op_scan {
	struct op_map by_pid; /* What the last listing found. */
	uint64_t listings;
};

/* Visits a record for each process. Returns false if /proc cannot be listed. */
bool op_scan_list(struct op_scan *scan, struct op_host *host, op_task_visitor *visit,
		  void *context);
void op_scan_deinit(struct op_scan *scan);
