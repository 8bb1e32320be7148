/*
 * Follows every process through fork, exec, mmap and exit, and says what a user address meant at
 * the time of a sample. Records must come in time order. Where some were lost, a process is
 * doubted until it has been read from /proc again.
 */
#pragma once

#include "librecord/capture/proc.h"
#include "librecord/process/jit.h"
#include "librecord/process/kernel.h"

struct op_process {
	uint32_t pid, parent_pid;
	uint64_t valid_generation; /* equals `generation` while its mappings are known to be
				      complete */
	struct op_space space;
	struct op_space
		data; /* all its mappings, by name only; empty unless data addresses are recorded */
	struct op_object *application; /* NULL from an exec until the first mapping */
	uint64_t application_since_ns;
	uint64_t born_ns, exited_ns, searched_ns;
	uint64_t read_ns; /* when /proc last showed it, which may be later than the next records */
	struct op_jit *jit;
	char *cgroup; /* from /proc, where samples do not carry it */
	char comm[32];
	bool in_exec; /* its user registers may still be the previous program's */

	/* For the counter: the labels of the last sample, which are usually those of the next. */
	struct op_last_context {
		uint64_t segment; /* The segment that the numbers are of, from 1; or 0. */
		uint64_t cgroup_id;
		struct op_context
			labels; /* Only those that come from the process and the thread. */
		uint32_t number;
	} last;
};

struct op_processes {
	struct op_map by_pid;
	struct op_files *files;
	struct op_kernel *kernel;
	struct op_object *unmapped; /* also the application of a process that nothing is known of */
	bool with_data;
	uint64_t generation, gap_until_ns, swept_ns;
	uint64_t wall_offset_ns;   /* the owner keeps this current */
	uint64_t set_back_from_ns; /* the latest time that the clock was set back from, or 0 */
	bool saw_jit_map;	   /* set by a sample in code that has a growing map */
};

void op_processes_init(struct op_processes *all, struct op_files *files, struct op_kernel *kernel);
void op_processes_deinit(struct op_processes *all);

/* A FORK, EXIT, COMM or MMAP record. Returns the process, or NULL. */
struct op_process *op_processes_apply(struct op_processes *all, const struct op_record *record);
/* Records from now until `until_ns` may be missing. */
void op_processes_mark_stale(struct op_processes *all, uint64_t until_ns);
/* Reads one process from /proc, or all of them for -1. */
void op_processes_scan(struct op_processes *all, int pid);
/* Forgets those that ended a while before `now_ns`, and closes what was opened through them. */
void op_processes_reap(struct op_processes *all, uint64_t now_ns);
void op_processes_forget(struct op_processes *all);
void op_processes_poll_jits(struct op_processes *all);
/* The threads that the known processes have now. */
void op_processes_each_thread(struct op_processes *all, op_thread_visitor *visit, void *context);

/* Even its vDSO is then below 4 GB. */
static inline bool op_process_is_32_bit(const struct op_process *process)
{
	return process->space.len > 1 &&
	       process->space.at[process->space.len - 1].end <= 4 * OP_GIB;
}

struct op_process *op_processes_refresh(struct op_processes *all, uint32_t pid);

/* The process of a sample. Borrowed until the next record is applied. */
static inline struct op_process *op_processes_sampled(struct op_processes *all, uint32_t pid)
{
	struct op_process *process = op_map_get(&all->by_pid, pid);

	return process && process->valid_generation == all->generation
		       ? process
		       : op_processes_refresh(all, pid);
}

/* The frame's object is NULL if nothing is known to have been mapped there. */
struct op_frame op_process_place(struct op_processes *all, struct op_process *process,
				 const struct op_record *sample, uint64_t address);

/* Internal, in scan.c. */
/* Adds a mapping to `process->data`. A sample from before `since_ns` may be of something else. */
void op_process_map_data(struct op_processes *all, struct op_process *process,
			 const struct op_mmap *map, uint64_t since_ns);
void op_process_read_proc(struct op_processes *all, struct op_process *process);
void op_process_find_moved_code(struct op_processes *all, struct op_process *process, uint32_t tid,
				uint64_t address);
void op_process_check_copy(struct op_processes *all, struct op_process *process, uint32_t tid,
			   struct op_mapping *mapping, uint64_t address);
/* A mapping whose object the caller releases. Starts following the JIT that it may be a sign of. */
struct op_mapping op_process_resolve(struct op_processes *all, struct op_process *process,
				     const struct op_mapper *by, const struct op_mmap *map);
void op_process_set_application(struct op_process *process, struct op_object *application,
				uint64_t since_ns);
