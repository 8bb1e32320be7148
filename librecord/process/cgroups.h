/*
 * A cache that turns the cgroup ID in a sample into the cgroup's path. It learns paths from the
 * kernel's CGROUP records, and by walking the version 2 hierarchy. A zeroed cache is ready to use.
 */
#pragma once

#include "libutil/map.h"

struct op_cgroups {
	struct op_map paths; /* Maps an ID to a path, which the cache owns. */
	uint64_t walked_ns;  /* When the hierarchy was last walked, or 0. */
	size_t walked_count; /* How many paths were known after the first walk. */
};

/* Adds a copy of `path` to the cache. */
void op_cgroups_add(struct op_cgroups *cgroups, uint64_t id, const char *path);
/*
 * Returns the path, borrowed until the next call, or NULL if it is unknown. With `look`, an unknown
 * ID causes a walk of this machine's hierarchy, at most once a second. `time_ns` is the time of the
 * sample.
 */
const char *op_cgroups_path(struct op_cgroups *cgroups, uint64_t id, uint64_t time_ns, bool look);
/* Empties the cache if it has grown much, since no record reports that a cgroup was removed. */
void op_cgroups_trim(struct op_cgroups *cgroups);
void op_cgroups_deinit(struct op_cgroups *cgroups);
