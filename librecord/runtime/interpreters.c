#include "librecord/runtime/interpreters.h"

#include "libutil/clock.h"
#include "libutil/file.h"
#include "libutil/lock.h"

#include <elf.h>
#include <unistd.h>

#define UNRECOGNISED "opscope does not know the layout of this version or build"
#define MOST_FILES 2048
#define MOST_BACKLOG 32
#define MOST_MESSAGES 16
/* A process is searched for an interpreter at most this often, and the interval then grows. */
#define RETRY_NS (20 * OP_MS)
#define MOST_RETRY_DOUBLINGS 9

/* A binary whose name suggests a runtime. */
struct file {
	/* It is OP_NOT_READY while the worker has it, and that is the only time that it changes. */
	enum op_verdict verdict;
	struct op_build build; /* Its interpreter's serial is that of its latest slot, or 0. */
};

struct op_interpreters {
	struct op_unwinder *unwinder;
	struct op_script_table *table;
	const char *why_not;
	struct op_files *objects;
	struct op_worker *worker;
	const struct op_notes *notes;
	struct op_build found; /* The last result of `op_interpreters_find`. */

	pthread_mutex_t lock; /* It guards the rest, and all writing of `table`. */
	struct op_map files;
	struct op_build *slots[OP_INTERPRETER_SLOTS];
	uint32_t last_serial;
	struct op_list recognised, refused;
};

struct job {
	struct op_interpreters *all;
	struct op_build build;
	char *path;
	int fd;
	uint32_t tid;
	uint64_t process_key, code_bias; /* The second is the address of the file's offset 0. */
};

struct op_interpreters *op_interpreters_new(struct op_unwinder *unwinder, const char *why_not,
					    struct op_files *files, struct op_worker *worker,
					    const struct op_notes *notes)
{
	struct op_interpreters *all = OP_NEW(struct op_interpreters);

	*all = (struct op_interpreters){ unwinder,
					 unwinder ? op_unwinder_scripts(unwinder) : NULL,
					 why_not,
					 files,
					 worker,
					 notes,
					 .lock = PTHREAD_MUTEX_INITIALIZER };
	return all;
}

void op_interpreters_free(struct op_interpreters *all)
{
	op_map_destroy(&all->files, free);
	for (size_t i = 0; i < OP_INTERPRETER_SLOTS; i++)
		free(all->slots[i]);
	op_list_deinit(&all->recognised);
	op_list_deinit(&all->refused);
	free(all);
}

static bool has_slot(const struct op_interpreters *all, uint32_t serial)
{
	const struct op_build *build = all->slots[serial % OP_INTERPRETER_SLOTS];

	return build && build->interpreter.serial == serial;
}

/* Gives the build a slot unless it has one. Slots are reused in turn. */
static void publish(struct op_interpreters *all, struct op_build *build)
{
	struct op_interpreter *interpreter = &build->interpreter;

	if (has_slot(all, interpreter->serial))
		return;
	uint32_t slot = ++all->last_serial % OP_INTERPRETER_SLOTS;
	struct op_interpreter *shared = &all->table->interpreters[slot];

	__atomic_store_n(&shared->serial, interpreter->serial = 0, __ATOMIC_SEQ_CST);
	*shared = *interpreter;
	__atomic_store_n(&shared->serial, interpreter->serial = all->last_serial, __ATOMIC_SEQ_CST);
	free(all->slots[slot]);
	all->slots[slot] = op_memdup(build, sizeof *build);
	/* A layout that came from one process's memory must not be applied to another process. */
	if (!op_runtimes[interpreter->runtime]->complete)
		all->table->by_file[interpreter->file_check % OP_FILE_SLOTS] = (uint8_t)slot;
}

static void enter_process(struct op_interpreters *all, struct op_build *build, uint64_t process_key,
			  uint64_t code_bias)
{
	publish(all, build);
	if (process_key)
		all->table->processes[process_key % OP_PROCESS_SLOTS] =
			op_script_process(process_key, code_bias - build->interpreter.code_shift,
					  build->interpreter.serial);
}

/* Notes a runtime for the status. `problem` says why it cannot be read, or is NULL. */
static void report(const struct job *job, const char *problem)
{
	struct op_interpreters *all = job->all;
	const char *title = op_runtimes[job->build.interpreter.runtime]->title,
		   *version = job->build.version;
	OP_AUTO_FREE char *path = op_printable(job->path);
	OP_AUTO_FREE char *text =
		problem ? op_format("%s%s%s (%s) gets only native frames, because %s", title,
				    *version ? " " : "", version, path, problem)
			: op_format("%s %s", title, version);
	struct op_list *list = problem ? &all->refused : &all->recognised;

	OP_LOCK(&all->lock);
	if (op_list_has(list, text) || list->len == MOST_MESSAGES)
		return;
	op_list_add(list, text);
	if (problem)
		op_note(all->notes, "note: %s", text);
}

static enum op_verdict examine(struct job *job)
{
	OP_AUTO(op_exports_deinit) struct op_exports exports;
	struct op_interpreter *interpreter = &job->build.interpreter;

	if (!op_exports_read(job->fd, &exports))
		return OP_OTHER_FILE;
	for (size_t i = exports.elf.segment_count; i--;)
		if (exports.elf.segments[i].executable)
			interpreter->code_shift = exports.elf.segments[i].elf_vaddr -
						  exports.elf.segments[i].file_offset;
	enum op_verdict verdict = op_runtimes[interpreter->runtime]->examine(&exports, &job->build);

	if (verdict == OP_OTHER_FILE)
		return verdict;
	struct op_error *err =
		exports.elf.machine != EM_X86_64 ? op_fail("scripts are read only on x86-64")
		: verdict != OP_RECOGNISED	 ? op_fail(UNRECOGNISED)
		: !job->all->unwinder
			? op_fail("scripts are read by BPF, and %s", job->all->why_not)
			: op_unwinder_add_reader(job->all->unwinder, interpreter->runtime);

	if (err || !op_runtimes[interpreter->runtime]->complete)
		report(job, err ? err->message : NULL);
	return op_failed(err) ? OP_UNRECOGNISED : OP_RECOGNISED;
}

/* JVMs of one binary have equal layouts, so they share a slot. */
static void complete(struct job *job)
{
	struct op_interpreters *all = job->all;
	struct op_interpreter *interpreter = &job->build.interpreter;

	memset(&interpreter->layout, 0, sizeof interpreter->layout);
	enum op_verdict verdict = op_runtimes[interpreter->runtime]->complete(
		job->tid, job->code_bias - interpreter->code_shift, &job->build);

	if (verdict != OP_NOT_READY)
		report(job, verdict == OP_RECOGNISED ? NULL : UNRECOGNISED);
	OP_LOCK(&all->lock);
	struct file *file = op_map_get(&all->files, job->build.file_key);

	if (!file || verdict != OP_RECOGNISED)
		return;
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): both were zeroed
	if (memcmp(&file->build.interpreter.layout, &interpreter->layout,
		   sizeof interpreter->layout) != 0) {
		interpreter->serial = 0;
		file->build = job->build;
	}
	enter_process(all, &file->build, job->process_key, job->code_bias);
}

static void run_job(void *argument)
{
	OP_AUTO_FREE struct job *job = argument;
	OP_AUTO_FREE char *path = job->path;
	OP_AUTO_CLOSE int fd = job->fd;
	struct op_interpreters *all = job->all;
	bool needs_process = op_runtimes[job->build.interpreter.runtime]->complete;
	enum op_verdict verdict = fd < 0 ? OP_RECOGNISED : examine(job);

	if (fd >= 0) {
		OP_LOCK(&all->lock);
		struct file *file = op_map_get(&all->files, job->build.file_key);

		*file = (struct file){ verdict, job->build };
		if (verdict == OP_RECOGNISED && !needs_process)
			enter_process(all, &file->build, job->process_key, job->code_bias);
	}
	if (verdict == OP_RECOGNISED && needs_process && job->process_key)
		complete(job);
}

static enum op_runtime_number named_in(const char *name)
{
	for (enum op_runtime_number number = 0; number < OP_RUNTIME_COUNT; number++)
		for (const char *const *part = op_runtimes[number]->file_names; *part; part++)
			if (strstr(name, *part))
				return number;
	return OP_RUNTIME_COUNT;
}

void op_interpreters_expect(struct op_unwinder *unwinder, const char *command)
{
	OP_AUTO_CLOSE int fd = op_open_regular(AT_FDCWD, command, 0);
	char line[128] = "";
	bool is_script = read(fd, line, sizeof line - 1) > 2 && op_starts_with(line, "#!");

	line[strcspn(line, "\n")] = '\0';
	enum op_runtime_number runtime = named_in(is_script ? line : op_base_name(command));

	/* A failure is reported if the runtime turns up. */
	if (runtime != OP_RUNTIME_COUNT)
		op_failed(op_unwinder_add_reader(unwinder, runtime));
}

/* Returns the runtime that a binary's name suggests, or OP_RUNTIME_COUNT. */
static enum op_runtime_number suggested_by(const struct op_object *object)
{
	const char *name = op_base_name(object->path);

	/* Modules have the runtime's name too, as in "zlib.cpython-312.so" and "canvas.node". */
	return object->kind != OP_IMAGE_ELF || strstr(name, ".cpython-") ||
			       op_ends_with(name, ".node")
		       ? OP_RUNTIME_COUNT
		       : named_in(name);
}

static uint64_t check_of(const struct op_object *object)
{
	const struct stat *seen = &object->seen;

	return op_file_check((uint32_t)seen->st_ino, (uint64_t)seen->st_size,
			     (uint64_t)seen->st_mtime, seen->st_uid);
}

/* The key has the runtime too, or a user could get a file dismissed by giving it another name. */
void op_interpreters_mark(struct op_object *object)
{
	enum op_runtime_number runtime = suggested_by(object);

	if (runtime != OP_RUNTIME_COUNT)
		object->interpreter_key = (check_of(object) & ~7ULL) + runtime + 1;
}

static bool drop_if_settled(void *value, void *unused)
{
	bool is_settled = ((struct file *)value)->verdict != OP_NOT_READY;

	(void)unused;
	if (is_settled)
		free(value);
	return is_settled;
}

/* Returns whether the mapping may be of an interpreter that can be read. */
static bool introduce_mapping(struct op_interpreters *all, const struct op_mapping *mapping,
			      struct job job)
{
	struct op_object *object = mapping->object;
	enum op_runtime_number runtime = suggested_by(object);
	uint64_t key = object->interpreter_key;

	job.code_bias = mapping->start - mapping->file_offset;
	OP_LOCK(&all->lock);
	struct file *file = op_map_get(&all->files, key);

	if (file && file->verdict != OP_RECOGNISED)
		return file->verdict == OP_NOT_READY;
	if (file && !op_runtimes[runtime]->complete) {
		enter_process(all, &file->build, job.process_key, job.code_bias);
		return true;
	}
	if (op_worker_backlog(all->worker) > MOST_BACKLOG ||
	    (file ? !job.process_key
		  : (job.fd = op_object_open(object, all->objects->images_dir)) < 0))
		return true;
	job.build =
		file ? file->build
		     : (struct op_build){ key,
					  .interpreter = { .runtime = (uint16_t)runtime,
							   (uint16_t)op_runtimes[runtime]->frames,
							   check_of(object) } };
	job.path = op_strdup(object->path);
	if (all->files.len >= MOST_FILES)
		op_map_sweep(&all->files, drop_if_settled, NULL);
	if (!file)
		op_map_put(&all->files, key,
			   op_memdup(&(struct file){ .verdict = OP_NOT_READY }, sizeof *file));
	op_worker_add(all->worker, run_job, op_memdup(&job, sizeof job));
	return true;
}

void op_interpreters_introduce(struct op_interpreters *all, struct op_process *process,
			       const struct op_record *sample, uint64_t process_key)
{
	uint64_t key = process_key;
	bool may_have_one = false;

	/* A sample without a key can only start the examining of a file, which is done once. */
	if (sample->time_ns < process->introduced_until_ns ||
	    (!key && process->introduced_until_ns))
		return;
	OP_EACH_MAPPING (mapping, &process->space) {
		if (!mapping->object || !mapping->object->interpreter_key)
			continue;
		if (mapping->object->fd < 0)
			op_files_hold(all->objects, mapping, process->pid, sample->tid,
				      sample->time_ns);
		may_have_one |= introduce_mapping(all, mapping,
						  (struct job){ all, .fd = -1, sample->tid, key });
		key = may_have_one ? 0 : key; /* Of several runtimes, the first is read. */
	}
	process->introduced_until_ns =
		!may_have_one ? UINT64_MAX
		: process_key ? op_now_ns() + (RETRY_NS << process->introductions / 4)
			      : 1;
	process->introductions +=
		may_have_one && process_key && process->introductions < 4 * MOST_RETRY_DOUBLINGS;
}

const struct op_build *op_interpreters_find(struct op_interpreters *all, uint32_t serial)
{
	if (serial && all->found.interpreter.serial == serial)
		return &all->found;
	OP_LOCK(&all->lock);
	if (!has_slot(all, serial))
		return NULL;
	all->found = *all->slots[serial % OP_INTERPRETER_SLOTS];
	return &all->found;
}

void op_interpreters_describe(struct op_interpreters *all, struct op_list *lines)
{
	OP_LOCK(&all->lock);
	OP_AUTO_FREE char *recognised = op_list_join(&all->recognised, ", ");

	if (all->recognised.len)
		OP_PUSH(*lines, op_format("Scripts named: %s", recognised));
	OP_EACH (text, all->refused)
		OP_PUSH(*lines, op_format("Scripts not named: %s", *text));
}
