/*
 * The table of processes. It follows each process through fork, exec, mmap and exit, and says what
 * a user address meant at the time of a sample. Records must arrive in time order. The table
 * belongs to the recorder's thread.
 *
 * A process is "stale" when its mappings may be incomplete: it was running before the recording
 * began, or records have been lost since. A stale process is read from /proc at its next sample.
 * Its "application" is the object (librecord/capture/object.h) of its main program.
 */
#pragma once

#include "librecord/capture/proc.h"
#include "librecord/process/jit.h"
#include "librecord/process/kernel.h"
#include "librecord/process/pruning.h"

struct op_process {
	uint32_t pid;
	uint32_t parent_pid; /* It is 0 unless the fork was seen. */
	/* The process is stale unless this equals the table's `generation`. */
	uint64_t valid_generation;
	uint64_t checked_generation; /* The last generation in which a lost EXIT was looked for. */
	struct op_space space;	     /* Its executable mappings. */
	/* All its mappings, with objects that have only a name. It is empty unless `with_data`. */
	struct op_space data;
	struct op_object *application; /* It is NULL from an exec until the first mapping. */
	uint64_t application_since_ns; /* An earlier sample may have been of another program. */
	uint64_t born_ns;   /* The time of its fork or its latest exec, or 0 if that is unknown. */
	uint64_t exited_ns; /* It is 0 until the process is thought to have exited. */
	uint64_t searched_ns; /* The time of the last sample that caused a search for moved code. */
	/* When it was last read from /proc, or 0. Records from before then may still be queued. */
	uint64_t read_ns;
	struct op_jit *jit; /* It is NULL until the process shows a sign of generated code. */
	/*
	 * The names of the generated code that it inherited: the frame of address 0 in an
	 * ancestor's JIT at the time of the fork, with a reference to its object; and that
	 * ancestor.
	 */
	struct op_frame inherited_jit;
	uint32_t jit_ancestor;
	char *cgroup; /* Its path from /proc, for samples that have no known cgroup ID; or NULL. */
	char comm[32];
	/* An exec is under way, so the user registers may still be the old program's. */
	bool in_exec;
	/*
	 * Samples before this time cause no search for an interpreter (librecord/runtime). A
	 * mapping of what may be one sets it to 0.
	 */
	uint64_t introduced_until_ns;
	uint32_t introductions;

	/*
	 * The counter (librecord/tally/counter.h) caches the context of the last sample here,
	 * because the next sample usually has the same one.
	 */
	struct op_last_context {
		uint64_t segment; /* The segment in which it is valid, counted from 1; or 0. */
		uint64_t cgroup_id;
		/* Only the labels that come from the process and the thread are set. */
		struct op_context labels;
		uint32_t number; /* The index of `labels` in the segment's table of contexts. */
	} last;

	struct op_pruning space_pruning, data_pruning; /* These are for `space` and `data`. */
};

struct op_processes {
	struct op_map by_pid; /* It owns each struct op_process. */
	struct op_files *files;
	struct op_kernel *kernel;
	/* This object stands for addresses with no known mapping, and for unknown applications. */
	struct op_object *unmapped;
	bool with_data;	       /* The owner sets this if samples carry data addresses. */
	uint64_t generation;   /* It starts at 1, and each loss of records adds 1. */
	uint64_t gap_until_ns; /* Records from before this time may be missing. */
	uint64_t checked_ns;   /* When the files that are held open were last checked. */
	bool has_unused_files; /* That check found files that are to be closed. */
	/*
	 * The owner keeps these two current. Adding the first to a record's time gives the
	 * wall-clock time. For the second, see struct op_mapper.
	 */
	uint64_t wall_offset_ns, set_back_from_ns;
	/* A sample in code that has a perf map sets this, and the owner clears it. */
	bool saw_jit_map;
};

/* `files` and `kernel` are borrowed. */
void op_processes_init(struct op_processes *all, struct op_files *files, struct op_kernel *kernel);
void op_processes_deinit(struct op_processes *all);

/*
 * Applies a FORK, EXIT, COMM or user MMAP record. Returns the process, which is borrowed, or NULL
 * if the record changes no process, as for a new thread.
 */
struct op_process *op_processes_apply(struct op_processes *all, const struct op_record *record);
/* Makes every process stale, because records from now until `until_ns` may be missing. */
void op_processes_mark_stale(struct op_processes *all, uint64_t until_ns);
/* Reads one process from /proc, or all processes if `pid` is -1. */
void op_processes_scan(struct op_processes *all, int pid);
/*
 * Forgets processes that exited a while before `now_ns`, prunes dead mappings, and closes the
 * files that their processes no longer use. All records from before `now_ns` have been applied.
 */
void op_processes_reap(struct op_processes *all, uint64_t now_ns);
/* Forgets every process, and closes the files that were opened through them. */
void op_processes_forget(struct op_processes *all);
/* Calls `op_jit_poll` for each process that has a JIT. */
void op_processes_poll_jits(struct op_processes *all);
/* Calls `visit` for each thread that /proc now lists for a known process. */
void op_processes_each_thread(struct op_processes *all, op_thread_visitor *visit, void *context);

/* A process is taken to be 32-bit if all its code, including the vDSO, lies below 4 GB. */
static inline bool op_process_is_32_bit(const struct op_process *process)
{
	return process->space.len > 1 &&
	       op_space_floor(&process->space, UINT64_MAX)->end <= 4 * OP_GIB;
}

/* The slow path of `op_processes_sampled`, for a process that is unknown or stale. */
struct op_process *op_processes_refresh(struct op_processes *all, uint32_t pid);

/*
 * Returns the process of a sample. In a live recording, an unknown or stale process is first read
 * from /proc. The result is never NULL, and is borrowed until the next record is applied.
 */
static inline struct op_process *op_processes_sampled(struct op_processes *all, uint32_t pid)
{
	struct op_process *process = op_map_get(&all->by_pid, pid);

	return process && process->valid_generation == all->generation
		       ? process
		       : op_processes_refresh(all, pid);
}

/*
 * Returns the frame for a user address at the time of `sample`, and has the store keep the frame's
 * object. The object is borrowed, and is NULL if nothing is known to have been mapped there.
 */
struct op_frame op_process_place(struct op_processes *all, struct op_process *process,
				 const struct op_record *sample, uint64_t address);

/* The rest is internal to processes.c and scan.c. */

/* Returns a mapping for `process->data`. The caller releases its object. */
struct op_mapping op_process_resolve_data(struct op_processes *all, const struct op_mmap *map);
/* Replaces the process's name, mappings and application with what /proc shows now. */
void op_process_read_proc(struct op_processes *all, struct op_process *process);
/*
 * Looks in /proc for a mapping at `address` that no record reported, as after mremap, and adds it.
 */
void op_process_find_moved_code(struct op_processes *all, struct op_process *process, uint32_t tid,
				uint64_t address);
/*
 * Decides a mapping's `may_be_copy`, by comparing the memory around `address` with the file. If
 * they differ, the mapping loses its object. The space changes, so `mapping` is no longer valid.
 */
void op_process_check_copy(struct op_processes *all, struct op_process *process, uint32_t tid,
			   const struct op_mapping *mapping, uint64_t address);
/*
 * Finds the object for a new mapping of code, and starts to follow a JIT if the mapping suggests
 * one. The caller releases the result's object.
 */
struct op_mapping op_process_resolve(struct op_processes *all, struct op_process *process,
				     const struct op_mapper *by, const struct op_mmap *map);
/* The process takes its own reference to `application`, which may be NULL. */
void op_process_set_application(struct op_process *process, struct op_object *application,
				uint64_t since_ns);
