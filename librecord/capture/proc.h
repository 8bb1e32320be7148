/*
 * Reads facts about processes and threads from /proc. Every process is untrusted, and may have
 * exited or changed since the record that named it, so any call here may fail.
 */
#pragma once

#include "libpmu/sampling/record.h"
#include "libutil/text.h"

#include <sys/stat.h>

struct op_task_status {
	char comm[32];
	uint32_t uid; /* The file-system UID, which owns the files that the process creates. */
	uint32_t inner_pid; /* The PID in the process's own PID namespace. */
	uint64_t start_ns;  /* When it started, on CLOCK_MONOTONIC, to within a clock tick. */
	bool is_kernel_thread;
};

/* Fills in `status`. Returns false if the process cannot be read. */
bool op_proc_status(uint32_t pid, struct op_task_status *status);

struct op_thread_status {
	uint32_t pid, tid;
	uint32_t cpu; /* The CPU on which the thread last ran. */
	char comm[32];
	char state; /* The letter that ps shows, such as 'R' or 'S'. */
	bool is_kernel_thread;
};

typedef void op_thread_visitor(void *context, const struct op_thread_status *thread);
/* Calls `visit` for each thread of the process, except threads that have begun to exit. */
void op_proc_each_thread(uint32_t pid, op_thread_visitor *visit, void *context);
/* Tells whether any thread of the process has yet to exit. */
bool op_proc_is_alive(uint32_t pid);
/*
 * Returns a thread through which the process's memory can be read, since the main thread may have
 * exited. Returns `pid` if there is no better choice.
 */
uint32_t op_proc_live_thread(uint32_t pid);
/* Parses a line of /proc/PID/maps in place, or returns false. `map->path` points into `line`. */
bool op_proc_parse_mapping(char *line, struct op_mmap *map);

/* Returns the CPU time that the process has used, or 0 if that cannot be read. */
uint64_t op_proc_cpu_ns(uint32_t pid);
/*
 * These two tell whether a process maps a file at exactly this range, and whether it has the file
 * open. They compare only the last part of `path`, and touch no file system, which might hang.
 * The descriptor `*likely_fd` is tried first, and is set to the one that was found.
 */
bool op_proc_maps_file(uint32_t pid, uint64_t start, uint64_t end, const char *path);
bool op_proc_has_open(uint32_t pid, const char *path, int *likely_fd);

/* Each of these five functions returns an O_PATH descriptor, which the caller closes, or -1. */
int op_proc_open_root(uint32_t tid);
int op_proc_open_exe(uint32_t tid);
/*
 * The descriptor keeps the mounts of the thread's namespace in place after its last process exits.
 */
int op_proc_open_mounts(uint32_t tid);
/* Opens the file that is mapped at exactly this range, through map_files. This needs privilege. */
int op_proc_open_mapped(uint32_t tid, uint64_t start, uint64_t end);
/* Opens `path` under the directory `root`. It follows no symbolic link, and refuses "..". */
int op_open_beneath(int root, const char *path);

/* Copies bytes from the thread's address space. Returns false unless all of them were read. */
bool op_proc_read_memory(uint32_t tid, uint64_t address, void *bytes, size_t size);
