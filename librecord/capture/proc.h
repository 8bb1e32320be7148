/* Reading /proc. Every process is untrusted, and may have ended or changed since its record. */
#pragma once

#include "libpmu/sampling/record.h"
#include "libutil/text.h"

#include <sys/stat.h>

struct op_task_status {
	char comm[32];
	uint32_t uid, inner_pid; /* the PID as the process itself sees it */
	uint64_t start_ns;	 /* to within a clock tick */
	bool is_kernel_thread;
};

bool op_proc_status(uint32_t pid, struct op_task_status *status);

struct op_thread_status {
	uint32_t pid, tid, cpu;
	char comm[32], state; /* ps's letter */
	bool is_kernel_thread;
};

typedef void op_thread_visitor(void *context, const struct op_thread_status *thread);
/* Leaves out those that have begun to exit. */
void op_proc_each_thread(uint32_t pid, op_thread_visitor *visit, void *context);
/* Whether any of its threads has yet to exit. */
bool op_proc_is_alive(uint32_t pid);
/* A thread through which the process's memory can be seen, since the leader may have exited. */
uint32_t op_proc_live_thread(uint32_t pid);
/* Parses a line of /proc/PID/maps in place. */
bool op_proc_parse_mapping(char *line, struct op_mmap *map);
/* The systemd or version 2 cgroup, or NULL. The caller frees it. */
char *op_proc_cgroup(uint32_t pid);

/* Each returns an O_PATH descriptor, or -1. */
int op_proc_open_root(uint32_t tid);
int op_proc_open_exe(uint32_t tid);
int op_proc_open_mapped(uint32_t tid, uint64_t start, uint64_t end); /* Needs privilege. */
/* Follows no link, and never goes above `root`. */
int op_open_beneath(int root, const char *path);

bool op_proc_read_memory(uint32_t tid, uint64_t address, void *bytes, size_t size);
