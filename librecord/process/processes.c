#include "librecord/process/processes.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <stdio.h>

/*
 * A process is kept this long after its EXIT record, because it is still sampled while the kernel
 * frees its memory.
 */
#define GRACE_NS (OP_SECOND / 2)
#define SEARCH_INTERVAL_NS OP_SECOND
#define CHECK_INTERVAL_NS (3 * OP_SECOND)
#define START_TIME_STEP_NS (20 * OP_MS) /* /proc gives a start time only in clock ticks. */

void op_processes_init(struct op_processes *all, struct op_files *files, struct op_kernel *kernel)
{
	*all = (struct op_processes){ .files = files,
				      .kernel = kernel,
				      .generation = 1,
				      .wall_offset_ns = op_wall_offset_ns(),
				      .unmapped = op_object_unnamed(
					      OP_UNMAPPED_PATH,
					      "nothing was known to be mapped at the address") };
}

void op_process_set_application(struct op_process *process, struct op_object *application,
				uint64_t since_ns)
{
	op_object_share(application);
	op_object_release(process->application);
	process->application = application;
	process->application_since_ns = since_ns;
	process->last.segment = 0;
}

static void forget_program(struct op_process *process)
{
	op_jit_free(process->jit);
	process->jit = NULL;
	op_object_release(process->inherited_jit.object);
	process->inherited_jit.object = NULL;
	op_space_deinit(&process->space);
	op_space_deinit(&process->data);
	op_pruning_deinit(&process->space_pruning);
	op_pruning_deinit(&process->data_pruning);
	op_process_set_application(process, NULL, 0);
	free(process->cgroup);
	process->cgroup = NULL;
}

static void free_process(void *process)
{
	if (process)
		forget_program(process);
	free(process);
}

void op_processes_deinit(struct op_processes *all)
{
	op_map_destroy(&all->by_pid, free_process);
	op_object_release(all->unmapped);
}

static struct op_process *add_process(struct op_processes *all, uint32_t pid)
{
	struct op_process *process = OP_NEW(struct op_process);

	process->pid = pid;
	free_process(op_map_put(&all->by_pid, pid, process));
	return process;
}

static struct op_process *get_process(struct op_processes *all, uint32_t pid)
{
	struct op_process *process = op_map_get(&all->by_pid, pid);

	return process ? process : add_process(all, pid);
}

struct op_process *op_processes_refresh(struct op_processes *all, uint32_t pid)
{
	struct op_process *process = get_process(all, pid);

	if (!pid) /* PID 0 is the idle task, or a task outside this PID namespace. */
		op_process_set_application(process, op_kernel_text(all->kernel), 0);
	else if (!all->files->import)
		op_process_read_proc(all, process);
	process->valid_generation = all->generation;
	return process;
}

void op_processes_mark_stale(struct op_processes *all, uint64_t until_ns)
{
	all->generation++;
	all->gap_until_ns = until_ns;
}

void op_processes_scan(struct op_processes *all, int pid)
{
	OP_AUTO_LIST struct op_list names = { 0 };
	uint64_t number;

	if (pid >= 0)
		op_processes_refresh(all, (uint32_t)pid);
	else
		op_failed(op_list_dir(AT_FDCWD, "/proc", &names));
	OP_EACH (name, names)
		if (op_parse_u64(*name, &number))
			op_processes_refresh(all, (uint32_t)number);
}

static void inherit_jit(struct op_process *child, const struct op_process *parent)
{
	struct op_frame own =
		parent->jit ? op_jit_origin(parent->jit, child->born_ns) : (struct op_frame){ 0 };
	bool has_own = parent->jit && op_jit_has_names(parent->jit);

	child->inherited_jit = has_own ? own : parent->inherited_jit;
	child->jit_ancestor = has_own ? parent->pid : parent->jit_ancestor;
	op_object_share(child->inherited_jit.object);
}

/* A FORK makes a new process, which inherits nothing from an earlier process with its PID. */
static struct op_process *apply_fork(struct op_processes *all, const struct op_record *record)
{
	struct op_process *child = op_map_get(&all->by_pid, record->pid);

	/* This very process has already been read from /proc, after the fork. */
	if (child && child->read_ns > record->time_ns && !child->exited_ns &&
	    child->born_ns <= record->time_ns &&
	    record->time_ns - child->born_ns < START_TIME_STEP_NS)
		return child;
	child = add_process(all, record->pid);
	const struct op_process *parent = op_map_get(&all->by_pid, record->parent.pid);

	child->born_ns = record->time_ns;
	child->parent_pid = record->parent.pid;
	/* perf synthesizes a FORK for each process that was already running, and flags it. */
	if (!parent || record->misc & PERF_RECORD_MISC_FORK_EXEC ||
	    (all->files->import && !record->time_ns))
		return child;
	/* The parent was read from /proc after the fork, so its mappings may not be the child's. */
	if (record->time_ns < parent->read_ns)
		return child;
	op_space_copy(&child->space, &parent->space);
	op_space_copy(&child->data, &parent->data);
	child->space_pruning.settled_len = child->space.len;
	child->data_pruning.settled_len = child->data.len;
	op_process_set_application(child, parent->application, parent->application_since_ns);
	memcpy(child->comm, parent->comm, sizeof child->comm);
	child->valid_generation = parent->valid_generation;
	child->cgroup = op_strdup(parent->cgroup);
	inherit_jit(child, parent);
	return child;
}

static void apply_comm(struct op_processes *all, struct op_process *process,
		       const struct op_record *record)
{
	if (record->pid == record->tid)
		snprintf(process->comm, sizeof process->comm, "%s", record->comm);
	/* A new kernel thread has the name of kthreadd until it is given its own. */
	if (process->application && process->application->is_kernel_thread) {
		struct op_object *renamed = op_files_kernel_thread(all->files, process->comm);

		op_process_set_application(process, renamed, 0);
		op_object_release(renamed);
	}
	if (!(record->misc & PERF_RECORD_MISC_COMM_EXEC))
		return;
	forget_program(process);
	process->valid_generation = all->generation;
	process->born_ns = record->time_ns;
	/* An exec by another thread first reports an EXIT for the main thread. */
	process->exited_ns = 0;
	process->in_exec = true;
}

static struct op_jit *jit_of(struct op_processes *all, struct op_process *process, uint32_t tid)
{
	if (!process->jit)
		process->jit = op_jit_new(all->files, process->pid, tid, process->born_ns);
	return process->jit;
}

struct op_mapping op_process_resolve(struct op_processes *all, struct op_process *process,
				     const struct op_mapper *by, const struct op_mmap *map)
{
	struct op_mapping mapping = { map->start, map->start + map->size,
				      .file_offset = map->file_offset, .mapper_pid = process->pid };

	if (op_jit_is_dump(map->path))
		op_jit_follow_dump(jit_of(all, process, by->tid), by, map);
	else
		mapping.object = op_files_find(all->files, by, map);
	if (mapping.object && mapping.object->interpreter_key)
		process->introduced_until_ns = process->introductions = 0;
	if (!all->files->import &&
	    (mapping.object ? op_starts_with(map->path, "/memfd:") : *map->path != '['))
		jit_of(all, process, by->tid);
	return mapping;
}

static void apply_mmap(struct op_processes *all, struct op_process *process,
		       const struct op_record *record)
{
	struct op_mapper by = { record->pid, record->tid, process->parent_pid,
				record->time_ns + all->wall_offset_ns, all->set_back_from_ns };
	struct op_mapping mapping = op_process_resolve(all, process, &by, &record->mmap);
	const struct op_mapping *beneath =
		op_space_overlap(&process->space, mapping.start, mapping.end);

	/*
	 * Anonymous code over a file's code may be that same code, moved onto huge pages. It may
	 * also be new code at the address of an unloaded library. The first sample decides.
	 */
	if (!mapping.object && beneath && beneath->object) {
		mapping.object = op_object_share(beneath->object);
		mapping.file_offset = op_mapping_offset(beneath, mapping.start);
		mapping.may_be_copy = true;
	}
	if (!process->application && mapping.object && (process->in_exec || all->files->import))
		op_process_set_application(process, mapping.object, 0);
	op_pruning_map(&process->space_pruning, &process->space, &mapping, record->time_ns);
	op_object_release(mapping.object);
}

static void apply_data_mmap(struct op_processes *all, struct op_process *process,
			    const struct op_record *record)
{
	struct op_mapping mapping = op_process_resolve_data(all, &record->mmap);

	op_pruning_map(&process->data_pruning, &process->data, &mapping, record->time_ns);
	op_object_release(mapping.object);
}

struct op_process *op_processes_apply(struct op_processes *all, const struct op_record *record)
{
	struct op_process *process;

	if (record->type == PERF_RECORD_FORK) {
		if (record->pid == record->parent.pid || !record->pid ||
		    (record->pid != record->tid))
			return NULL;
		process = apply_fork(all, record);
	} else if (record->type == PERF_RECORD_EXIT) {
		process = op_map_get(&all->by_pid, record->pid);
		if (!process || (record->pid != record->tid && !process->exited_ns))
			return NULL;
		process->exited_ns = record->time_ns;
		if (process->jit)
			op_jit_poll(process->jit, OP_POLL_FOR_REPORT);
		return process;
	} else if (!record->pid) {
		return NULL;
	} else {
		process = get_process(all, record->pid);
		if (record->type == PERF_RECORD_COMM)
			apply_comm(all, process, record);
		else if (record->mmap.executable)
			apply_mmap(all, process, record);
		if (record->type != PERF_RECORD_COMM && all->with_data)
			apply_data_mmap(all, process, record);
	}
	if (record->time_ns < all->gap_until_ns)
		process->valid_generation = 0;
	return process;
}

/* Replaces a mapping of a file that is not ELF with one of the ELF file inside it, if any. */
static void search_container(struct op_processes *all, struct op_process *process, uint32_t tid,
			     const struct op_mapping *mapping, uint64_t address)
{
	struct op_mapping inner = *mapping, searched = *mapping;

	searched.is_searched = true;
	if (!op_files_find_embedded(all->files,
				    &(struct op_mapper){ .pid = process->pid, .tid = tid }, &inner,
				    address)) {
		op_space_map(&process->space, &searched);
		return;
	}
	op_space_map(&process->space, &inner);
	op_object_release(inner.object);
}

/* A forked process with no map of its own runs inherited code under its ancestor's names. */
static struct op_frame place_generated(struct op_processes *all, struct op_process *process,
				       const struct op_record *sample, uint32_t mapper_pid,
				       uint64_t address)
{
	struct op_frame frame =
		op_jit_place(jit_of(all, process, sample->tid), address, sample->time_ns);

	all->saw_jit_map |= op_jit_has_map(process->jit);
	if (!process->inherited_jit.object || mapper_pid != process->jit_ancestor ||
	    op_jit_has_names(process->jit))
		return frame;
	return op_jit_place_as(process->inherited_jit, address);
}

struct op_frame op_process_place(struct op_processes *all, struct op_process *process,
				 const struct op_record *sample, uint64_t address)
{
	const struct op_mapping *mapping = op_space_find(&process->space, address);

	/* mremap moves code without a record. */
	if (!mapping && address == sample->sample.address && process->pid && !all->files->import &&
	    sample->time_ns > process->searched_ns + SEARCH_INTERVAL_NS) {
		process->searched_ns = sample->time_ns;
		op_process_find_moved_code(all, process, sample->tid, address);
		mapping = op_space_find(&process->space, address);
	}
	if (!mapping || sample->time_ns < mapping->since_ns)
		return (struct op_frame){ 0 };
	if (mapping->object && mapping->object->fd < 0)
		op_files_hold(all->files, mapping, process->pid, sample->tid, sample->time_ns);
	if (mapping->may_be_copy) {
		op_process_check_copy(all, process, sample->tid, mapping, address);
		return op_process_place(all, process, sample, address);
	}
	if (mapping->object && !mapping->object->wanted)
		op_files_keep(all->files, mapping->object, process->pid, sample->tid);
	if (mapping->object && !mapping->object->is_code_buffer) {
		mapping->object->samples += address == sample->sample.address;
		return (struct op_frame){ mapping->object, op_mapping_offset(mapping, address) };
	}
	if (mapping->object && !mapping->is_searched && op_files_may_search(all->files)) {
		search_container(all, process, sample->tid, mapping, address);
		return op_process_place(all, process, sample, address);
	}
	return place_generated(all, process, sample, mapping->object ? 0 : mapping->mapper_pid,
			       address);
}

struct reaping {
	struct op_processes *all;
	uint64_t now_ns;
	bool checks_files; /* It is time to check whether the processes still use their files. */
};

static void tidy_process(const struct reaping *reaping, struct op_process *process)
{
	if (reaping->all->files->import || !process->pid)
		return;
	op_pruning_step(&process->space_pruning, &process->space, process->pid, true,
			reaping->now_ns);
	op_pruning_step(&process->data_pruning, &process->data, process->pid, false,
			reaping->now_ns);
	if (reaping->checks_files && process->jit)
		op_jit_let_go(process->jit);
}

static bool reap_process(void *value, void *context)
{
	const struct reaping *reaping = context;
	struct op_process *process = value;

	tidy_process(reaping, process);
	/* The EXIT record of a stale process may have been lost, so each loss brings one check. */
	if (!process->exited_ns && process->valid_generation != reaping->all->generation &&
	    process->checked_generation != reaping->all->generation) {
		process->checked_generation = reaping->all->generation;
		if (!op_proc_is_alive(process->pid) ||
		    op_proc_live_thread(process->pid) != process->pid)
			process->exited_ns = reaping->now_ns;
	}
	if (!process->exited_ns || process->exited_ns + GRACE_NS > reaping->now_ns)
		return false;
	/* A process that is still alive is checked again later, or when another thread exits. */
	if (op_proc_is_alive(process->pid)) {
		process->exited_ns = reaping->now_ns + 8 * GRACE_NS;
		return false;
	}
	free_process(process);
	return true;
}

/* Tells whether the process through which a file was opened still maps it in the same place. */
static bool still_maps(const struct op_process *holder, struct op_object *object)
{
	const struct op_mapping *mapping = op_space_find(&holder->space, object->hold.address);

	if (!mapping || mapping->object != object)
		return false;
	/* No record tells of munmap. A process that has not run cannot have called it, though. */
	uint64_t before_ns = object->hold.cpu_ns;

	object->hold.cpu_ns = op_proc_cpu_ns(holder->pid);
	return (before_ns && before_ns == object->hold.cpu_ns) ||
	       op_proc_maps_file(holder->pid, mapping->start, mapping->end, object->path);
}

static bool is_unused(void *context, struct op_object *object)
{
	const struct reaping *reaping = context;
	const struct op_process *holder = op_map_get(&reaping->all->by_pid, object->hold.pid);

	if (!holder)
		return true;
	if (reaping->checks_files && !object->hold.unused_ns && !still_maps(holder, object))
		object->hold.unused_ns = op_now_ns();
	/* The samples that are still queued may need the file. */
	if (object->hold.unused_ns && reaping->now_ns > object->hold.unused_ns)
		return true;
	reaping->all->has_unused_files |= object->hold.unused_ns != 0;
	return false;
}

void op_processes_reap(struct op_processes *all, uint64_t now_ns)
{
	struct reaping reaping = {
		all, now_ns, !all->files->import && now_ns >= all->checked_ns + CHECK_INTERVAL_NS
	};
	size_t before = all->by_pid.len;

	op_map_sweep(&all->by_pid, reap_process, &reaping);
	if (all->by_pid.len == before && !reaping.checks_files && !all->has_unused_files)
		return;
	if (reaping.checks_files)
		all->checked_ns = now_ns;
	all->has_unused_files = false;
	op_files_sweep(all->files, is_unused, &reaping);
}

void op_processes_forget(struct op_processes *all)
{
	op_map_destroy(&all->by_pid, free_process);
	op_files_sweep(all->files, is_unused, &(struct reaping){ .all = all });
}

static bool poll_jit(void *value, void *context)
{
	const struct op_process *process = value;

	(void)context;
	if (process->jit)
		op_jit_poll(process->jit, OP_POLL_FOR_REPORT);
	return false;
}

void op_processes_poll_jits(struct op_processes *all)
{
	op_map_sweep(&all->by_pid, poll_jit, NULL);
}

struct pids {
	uint32_t *at;
	size_t len, cap;
};

static bool list_pid(void *value, void *pids)
{
	const struct op_process *process = value;

	if (process->pid)
		OP_PUSH(*(struct pids *)pids, process->pid);
	return false;
}

void op_processes_each_thread(struct op_processes *all, op_thread_visitor *visit, void *context)
{
	/* The PIDs are listed first, because a visitor may add processes to the table. */
	OP_AUTO_FREE struct pids pids = { 0 };

	op_map_sweep(&all->by_pid, list_pid, &pids);
	OP_EACH (pid, pids)
		op_proc_each_thread(*pid, visit, context);
}
