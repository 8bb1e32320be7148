#include "librecord/runtime/scripts.h"

#include "librecord/runtime/memory.h"
#include "librecord/unwind/user_stack.h"

struct op_scripts {
	struct op_worker *worker;
	struct op_interpreters *interpreters;
	struct op_script_cache *cache; /* It is NULL without an unwinder. */
	struct op_memory_reader memory;
	size_t depth;
	struct op_script_stack stack;
	struct op_woven woven;
};

struct op_scripts *op_scripts_new(struct op_unwinder *unwinder, const char *why_not,
				  struct op_files *files, size_t depth,
				  const struct op_notes *notes)
{
	struct op_scripts *scripts = OP_NEW(struct op_scripts);

	scripts->worker = op_worker_start("op-runtime");
	scripts->interpreters =
		op_interpreters_new(unwinder, why_not, files, scripts->worker, notes);
	scripts->cache =
		unwinder ? op_script_cache_new(op_unwinder_scripts(unwinder)->known) : NULL;
	scripts->depth = depth;
	files->on_new_object = op_interpreters_mark;
	return scripts;
}

void op_scripts_free(struct op_scripts *scripts)
{
	if (!scripts)
		return;
	op_worker_finish(scripts->worker);
	op_memory_reader_deinit(&scripts->memory);
	op_interpreters_free(scripts->interpreters);
	if (scripts->cache)
		op_script_cache_free(scripts->cache);
	free(scripts->stack.at);
	free(scripts->woven.at);
	free(scripts);
}

void op_scripts_notice(struct op_scripts *scripts, struct op_process *process,
		       const struct op_record *sample)
{
	if (process->introduced_until_ns == UINT64_MAX)
		return;
	struct op_user_stack user = op_user_stack_of(sample);

	/* After a new mapping, what the unwinder knows may be out of date. */
	if (!user.script.left || !process->introduced_until_ns)
		op_interpreters_introduce(scripts->interpreters, process, sample, user.process_key);
}

static bool read_source(void *memory, const struct op_source_text *text,
			struct op_line_starts *starts)
{
	return op_memory_find_lines(memory, text, starts);
}

static char *find_file(void *memory, const char *path)
{
	return op_memory_find_file(memory, path);
}

const struct op_woven *op_scripts_weave(struct op_scripts *scripts,
					const struct op_process *process,
					const struct op_record *sample, struct op_frame leaf,
					struct op_callers callers)
{
	if (!sample->sample.attachment.left)
		return NULL;
	struct op_cursor bytes = op_user_stack_of(sample).script, in = bytes;
	struct op_script_head head;

	op_take_into(&in, &head, sizeof head);
	const struct op_build *build =
		in.overrun ? NULL : op_interpreters_find(scripts->interpreters, head.interpreter);

	if (!build)
		return NULL;
	scripts->memory.tid = sample->tid;
	for (size_t i = 0; i < OP_ABSENT_PAGES && head.absent[i]; i++)
		op_memory_page_in(&scripts->memory, head.absent[i]);
	op_script_cache_look_up(scripts->cache,
				&(struct op_script_sample){ bytes, &build->interpreter, read_source,
							    &scripts->memory, find_file },
				&scripts->stack);
	op_weave(&(struct op_weaving){ build, leaf, callers, &scripts->stack, scripts->depth,
				       process && process->jit && op_jit_has_names(process->jit) },
		 &scripts->woven);
	scripts->woven.runtime = build->interpreter.runtime;
	return &scripts->woven;
}

void op_scripts_describe(struct op_scripts *scripts, struct op_list *lines)
{
	op_interpreters_describe(scripts->interpreters, lines);
}
