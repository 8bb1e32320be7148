/*
 * Follows the cgroups of every hierarchy. A cgroup is known by its directory's inode, so one that
 * is removed and made again starts from zero. An idle cgroup costs one file a sweep, and its other
 * files are read only now and then.
 */
#pragma once

#include "libmetrics/machine/cgroup_files.h"

/* A zeroed tree knows no cgroup. */
struct op_cgroup_tree {
	struct op_map by_inode[OP_HIERARCHIES];
	/* The paths of new cgroups of version 2, which may be gone before they can be found. */
	struct op_map announced;
	bool is_current; /* No cgroup has been made since the last walk. The owner may clear it. */
	bool was_walked, is_full;
	uint64_t sweeps;
};

/* Takes note of a new cgroup. `id` is 0 in version 1. */
void op_cgroup_tree_announce(struct op_cgroup_tree *tree, uint64_t id, const char *path);
/* Returns the path of a version 2 cgroup other than the root, or NULL. It is borrowed. */
const char *op_cgroup_tree_path(const struct op_cgroup_tree *tree, uint64_t id);

void op_cgroup_tree_read(struct op_cgroup_tree *tree, struct op_host *host,
			 const struct op_stacked_disks *stacked);
void op_cgroup_tree_store(struct op_cgroup_tree *tree, struct op_sweep *sweep);
void op_cgroup_tree_deinit(struct op_cgroup_tree *tree);
