/* Which of a cgroup's files holds which metric, in version 1 and in version 2. */
#pragma once

#include "libmetrics/machine/readers.h"

/* Those of version 1 come first. If two have a figure for one path, the first one's is stored. */
enum op_hierarchy { OP_V1_CPUACCT, OP_V1_CPU, OP_V1_MEMORY, OP_V1_BLKIO, OP_V2, OP_HIERARCHIES };

/* One cgroup in one hierarchy. */
struct op_cgroup_reading {
	enum op_hierarchy hierarchy;
	const char *folder; /* Its path below the host's root. */
	const struct op_stacked_disks *stacked;
	struct op_meter *meter;
};

enum op_cgroup_state { OP_CGROUP_GONE, OP_CGROUP_IDLE, OP_CGROUP_ACTIVE };

/*
 * Reads the one file that tells whether the cgroup has done anything. Reads the others too if it
 * has, or with `reads_all`. Files that were missing are tried again only with `retries`.
 */
enum op_cgroup_state op_read_cgroup(struct op_host *host, const struct op_cgroup_reading *cgroup,
				    bool reads_all, bool retries);
