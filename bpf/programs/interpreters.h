/*
 * The unwinder's side of script frames: it finds out which interpreter a process runs, and hands
 * its samples to that runtime's program (bpf/runtimes).
 */
#pragma once

#include "bpf/programs/peek.h"

/* A reader defines RUNTIME, and these two functions, before it includes sample.h. */
#ifdef RUNTIME
#define HAS_READER true
#else
#define HAS_READER false

/* Takes a step from generated code, and adds its script frames. Returns an enum op_script_step. */
static __always_inline int step_generated(void)
{
	return OP_NOT_MINE;
}

/* Completes the script frames, once the native walk is over. */
static __always_inline int finish_script(void)
{
	return 0;
}
#endif

#define LOOK_UP_SCRIPTS                                                                            \
	struct workspace *space = of_this_cpu(&workspaces);                                        \
	struct op_script_table *table = only_entry(&scripts);                                      \
	if (!space || !table)                                                                      \
	return 0

static __always_inline struct op_script_process *entry_of(struct op_script_table *table,
							  const struct workspace *space)
{
	return &table->processes[masked(space->thread.process_key, OP_PROCESS_SLOTS)];
}

/* Takes a copy of the process's interpreter, if the table has one. */
__noinline int find_interpreter(void)
{
	LOOK_UP_SCRIPTS;
	struct op_script_process entry = *entry_of(table, space);
	__u64 slot = masked(entry.bias_and_slot, OP_INTERPRETER_SLOTS);
	const volatile __u32 *serial = &table->interpreters[slot].serial;
	__u32 before = *serial;

	space->script.bias = entry.bias_and_slot - slot;
	if (!before ||
	    entry.check !=
		    op_script_process(space->thread.process_key, space->script.bias, before).check)
		return 0;
	bpf_probe_read_kernel(&space->script.interpreter, sizeof space->script.interpreter,
			      &table->interpreters[slot]);
	space->script.interpreter.serial = *serial == before ? before : 0;
	return 0;
}

/* Enters the process in the table, if the current mapping is the code of a known interpreter. */
__noinline int notice_interpreter(void)
{
	LOOK_UP_SCRIPTS;
	const struct op_kernel_mapping *mapping = current_mapping(space);
	const struct op_interpreter *known =
		&table->interpreters[table->by_file[masked(mapping->file_check, OP_FILE_SLOTS)]];

	if (space->script.interpreter.serial || mapping->start == mapping->end ||
	    !mapping->file_check || known->file_check != mapping->file_check)
		return 0;
	*entry_of(table, space) = op_script_process(
		space->thread.process_key,
		mapping->start - mapping->file_offset - known->code_shift, known->serial);
	return find_interpreter();
}

static __always_inline void begin_script(struct workspace *space, __u64 most_ns)
{
	struct script_space *script = &space->script;

	script->sample++;
	script->deadline_ns = space->began_ns + most_ns;
	script->most_frames = OP_MOST_SCRIPT_FRAMES;
	script->defined = script->absences = script->host = script->state[0] = 0;
	script->head = (struct op_script_head){ 0 };
}

/* Tells whether the walk stands in generated code, and if so sets the host of the next frames. */
static __always_inline bool is_generated(struct workspace *space)
{
	const struct op_interpreter *interpreter = &space->script.interpreter;
	const struct op_kernel_mapping *mapping = current_mapping(space);
	__u64 offset = op_walk_address(&space->walk);

	if (!HAS_READER || space->is_32_bit)
		return false;
	if (mapping->file_check) {
		offset += mapping->file_offset - mapping->start;
		if (mapping->file_check != interpreter->file_check ||
		    offset < interpreter->generated_start || offset >= interpreter->generated_end)
			return false;
	}
	space->script.host = op_host_bits(offset);
	return true;
}
