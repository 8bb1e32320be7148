/*
 * Reads from /proc what the records do not tell about a process: the mappings that it had before
 * the recording or gained while records were lost, and code that it has moved or copied.
 */
#include "librecord/process/processes.h"

#include "librecord/capture/proc.h"
#include "libutil/clock.h"
#include "libutil/file.h"

#include <stdio.h>
#include <unistd.h>

#define COMPARED_BYTES 256

/*
 * Marks an anonymous mapping as `may_be_copy` if it lies where the text of an ELF file belongs.
 * `base` is the nearest mapping below it that starts at offset 0 of a file.
 */
static void suspect_copy(struct op_processes *all, const struct op_mapper *by,
			 const struct op_mmap *base, struct op_mapping *mapping)
{
	struct op_object *object = base->path ? op_files_find(all->files, by, base) : NULL;
	OP_AUTO_CLOSE int fd = object ? op_object_open(object, all->files->images_dir) : -1;
	struct op_elf elf = { 0 };

	if (fd >= 0)
		op_failed(op_elf_read(fd, &elf));
	uint64_t start = mapping->start - base->start + elf.segments[0].elf_vaddr -
			 elf.segments[0].file_offset;

	for (size_t i = 0; i < elf.segment_count && !mapping->object; i++) {
		const struct op_elf_segment *text = &elf.segments[i];

		if (!text->executable || start >= text->elf_vaddr + text->file_size ||
		    start + mapping->end - mapping->start <= text->elf_vaddr)
			continue;
		mapping->object = op_object_share(object);
		mapping->file_offset = start - text->elf_vaddr + text->file_offset;
		mapping->may_be_copy = true;
	}
	op_object_release(object);
}

/*
 * Adds the process's executable mappings to `space`. Returns a reference to the object of its main
 * program, or NULL.
 */
static struct op_object *read_maps(struct op_processes *all, struct op_process *process,
				   uint32_t tid, struct op_space *space)
{
	OP_AUTO_FREE char *maps = op_read_text("/proc/%u/maps", tid);
	OP_AUTO_CLOSE int exe = op_proc_open_exe(tid);
	struct op_mapper by = { .pid = process->pid, .tid = tid };
	struct op_object *application = NULL;
	struct op_mmap map, base = { 0 };
	struct stat program = { 0 };
	char *rest = maps;

	fstat(exe, &program);
	for (char *line; (line = op_next_line(&rest));) {
		if (!op_proc_parse_mapping(line, &map))
			continue;
		if (map.inode && !application && map.inode == program.st_ino)
			application = op_files_find(all->files, &by, &map);
		if (map.inode && !map.file_offset && !op_starts_with(map.path, "/anon_hugepage"))
			base = map;
		if (!map.executable)
			continue;
		struct op_mapping mapping = op_process_resolve(all, process, &by, &map);

		if (!mapping.object && *map.path != '[')
			suspect_copy(all, &by, &base, &mapping);
		op_space_map(space, &mapping);
		op_object_release(mapping.object);
	}
	return application;
}

static bool is_same_object(const struct op_object *a, const struct op_object *b)
{
	return a == b ||
	       (a && b && a->kind == OP_IMAGE_ELF && op_same_file_state(&a->seen, &b->seen));
}

struct op_mapping op_process_resolve_data(struct op_processes *all, const struct op_mmap *map)
{
	bool is_nameless = op_is_anonymous(map->path) && *map->path != '[';
	OP_AUTO_FREE char *path = is_nameless ? op_strdup(OP_ANONYMOUS_PATH) : op_mapped_path(map);

	return (struct op_mapping){ map->start, map->start + map->size,
				    .object = op_files_data_object(all->files, path) };
}

static void read_data_maps(struct op_processes *all, uint32_t pid, struct op_space *space)
{
	OP_AUTO_FREE char *maps = op_read_text("/proc/%u/maps", op_proc_live_thread(pid));
	struct op_mmap map;
	char *rest = maps;

	for (char *line; (line = op_next_line(&rest));) {
		if (!op_proc_parse_mapping(line, &map))
			continue;
		struct op_mapping mapping = op_process_resolve_data(all, &map);

		op_space_map(space, &mapping);
		op_object_release(mapping.object);
	}
}

/*
 * Gives a space the mappings that /proc has just shown. Such a mapping is valid for samples from
 * before `now_ns` only if it was already known.
 */
static void adopt_mappings(struct op_space *space, struct op_pruning *pruning,
			   const struct op_space *shown, uint64_t now_ns)
{
	OP_AUTO(op_space_deinit) struct op_space dated = { 0 };

	OP_EACH_MAPPING (mapping, shown) {
		const struct op_mapping *old = op_space_find(space, mapping->start);
		struct op_mapping fresh = *mapping;
		bool has_offsets = old && old->object && old->object->kind != OP_IMAGE_UNNAMED;
		bool unchanged = old && is_same_object(old->object, mapping->object) &&
				 (!has_offsets ||
				  op_mapping_offset(old, mapping->start) == mapping->file_offset);

		fresh.since_ns = unchanged ? old->since_ns : now_ns;
		op_space_map(&dated, &fresh);
	}
	op_space_update(space, &dated);
	op_pruning_deinit(pruning);
	pruning->settled_len = space->len;
}

void op_process_read_proc(struct op_processes *all, struct op_process *process)
{
	OP_AUTO(op_space_deinit) struct op_space space = { 0 };
	OP_AUTO(op_space_deinit) struct op_space data = { 0 };
	struct op_task_status status;
	bool exists = op_proc_status(process->pid, &status);

	if (exists) {
		snprintf(process->comm, sizeof process->comm, "%s", status.comm);
		process->born_ns = OP_MAX(process->born_ns, status.start_ns);
	}
	struct op_object *application =
		!exists ? NULL
		: status.is_kernel_thread
			? op_files_kernel_thread(all->files, status.comm)
			: read_maps(all, process, op_proc_live_thread(process->pid), &space);

	if (all->with_data)
		read_data_maps(all, process->pid, &data);
	uint64_t now_ns = op_now_ns();

	adopt_mappings(&process->space, &process->space_pruning, &space, now_ns);
	adopt_mappings(&process->data, &process->data_pruning, &data, now_ns);
	process->read_ns = now_ns;
	if (!application) {
		op_process_set_application(process, all->unmapped, 0);
		process->exited_ns = now_ns;
	} else if (!is_same_object(application, process->application)) {
		op_process_set_application(process, application,
					   status.is_kernel_thread ? 0 : now_ns);
	}
	process->in_exec = false;
	op_object_release(application);
}

static bool maps_object(const struct op_space *space, const struct op_object *object)
{
	OP_EACH_MAPPING (mapping, space)
		if (is_same_object(mapping->object, object))
			return true;
	return false;
}

void op_process_find_moved_code(struct op_processes *all, struct op_process *process, uint32_t tid,
				uint64_t address)
{
	OP_AUTO(op_space_deinit) struct op_space space = { 0 };
	struct op_object *application = read_maps(all, process, tid, &space);
	const struct op_mapping *shown = op_space_find(&space, address);

	if (shown && application && is_same_object(application, process->application) &&
	    !op_space_overlap(&process->space, shown->start, shown->end)) {
		struct op_mapping found = *shown;

		/*
		 * Code that was only moved belongs to a file that was already mapped. Any other
		 * file may have been mapped after the sample.
		 */
		if (found.object && !maps_object(&process->space, found.object))
			found.since_ns = op_now_ns();
		op_pruning_map(&process->space_pruning, &process->space, &found, op_now_ns());
	}
	op_object_release(application);
}

void op_process_check_copy(struct op_processes *all, struct op_process *process, uint32_t tid,
			   const struct op_mapping *mapping, uint64_t address)
{
	uint8_t in_memory[COMPARED_BYTES], in_file[COMPARED_BYTES];
	uint64_t from = address & ~(uint64_t)(COMPARED_BYTES - 1);
	OP_AUTO_CLOSE int fd = op_object_open(mapping->object, all->files->images_dir);
	bool is_copy;

	if (!all->files->import && fd >= 0 &&
	    op_proc_read_memory(tid, from, in_memory, sizeof in_memory))
		is_copy =
			op_read_at(fd, in_file, sizeof in_file, op_mapping_offset(mapping, from)) &&
			!memcmp(in_memory, in_file, sizeof in_file);
	else /* The main program, unlike a library, cannot have been unloaded to make room. */
		is_copy = mapping->object == process->application;
	struct op_mapping checked = *mapping;

	checked.may_be_copy = false;
	checked.object = is_copy ? mapping->object : NULL;
	op_space_map(&process->space, &checked);
}
