/* Looks up the names of users and containers, and a process's own files. None of it can hang. */
#pragma once

#include "libmetrics/common/host.h"

/* A cache. Zero it, and set `host`, which is borrowed. */
struct op_lookups {
	struct op_host *host;
	struct op_map users, containers;
	uint64_t cleared_ns;
};

/* These two return a string that lasts until `op_lookups_expire`. */
const char *op_user_name(struct op_lookups *lookups, uint32_t uid);
/*
 * It is the container's name or pod, or else its short ID; and "" if the cgroup is no container's.
 */
const char *op_container_name(struct op_lookups *lookups, const char *cgroup);
/* Empties the cache now and then, because names change. */
void op_lookups_expire(struct op_lookups *lookups);
void op_lookups_deinit(struct op_lookups *lookups);

/*
 * Replaces `arguments` by the process's, each with a NUL. It is left empty if they cannot be had.
 */
void op_read_arguments(struct op_host *host, uint32_t pid, struct op_buffer *arguments);
/* Returns the path of the process's systemd or version 2 cgroup, or NULL. The caller frees it. */
char *op_proc_cgroup(uint32_t pid);
/* Returns the last part of the process's working directory, or "". The caller frees it. */
char *op_proc_folder(uint32_t pid);
