/* From the cgroup ID in a sample to the cgroup's path. Zeroed is ready. */
#pragma once

#include "libutil/map.h"

struct op_cgroups {
	struct op_map paths;
	uint64_t walked_ns;
	size_t walked_count;
};

void op_cgroups_add(struct op_cgroups *cgroups, uint64_t id, const char *path);
/* Borrowed until the next call; NULL if unknown. `look` allows reading this machine's cgroups. */
const char *op_cgroups_path(struct op_cgroups *cgroups, uint64_t id, uint64_t time_ns, bool look);
/* Forgets them all if many have been added: no record tells when one is removed. */
void op_cgroups_trim(struct op_cgroups *cgroups);
void op_cgroups_deinit(struct op_cgroups *cgroups);
