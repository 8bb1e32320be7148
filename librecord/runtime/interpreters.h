/*
 * Finds the interpreters that sampled processes run, and tells the BPF unwinder about them
 * (bpf/programs/script_table.h). Examining a binary and loading its reader take a while, so a
 * worker does that, and a new runtime's first samples have only native frames. The recorder's
 * thread makes all the calls here.
 */
#pragma once

#include "bpf/unwinder.h"
#include "librecord/process/processes.h"
#include "librecord/runtime/module.h"
#include "libutil/worker.h"

struct op_interpreters;

/*
 * Without an unwinder, `why_not` says why there is none, and interpreters are only reported. All
 * the arguments are borrowed, and the worker must have finished before the result is freed.
 */
struct op_interpreters *op_interpreters_new(struct op_unwinder *unwinder, const char *why_not,
					    struct op_files *files, struct op_worker *worker,
					    const struct op_notes *notes);
void op_interpreters_free(struct op_interpreters *all);

/*
 * Loads the reader that a command's name or first line suggests, so that a short run has script
 * frames from its start. Call it before the first sample.
 */
void op_interpreters_expect(struct op_unwinder *unwinder, const char *command);
/* Gives a new object its `interpreter_key`, if its name suggests a runtime. */
void op_interpreters_mark(struct op_object *object);
/*
 * Deals with a sample for which the unwinder knew of no interpreter. `process_key` is the
 * unwinder's, or 0 if the sample has none.
 */
void op_interpreters_introduce(struct op_interpreters *all, struct op_process *process,
			       const struct op_record *sample, uint64_t process_key);
/* Returns the build that a sample names, or NULL. It is borrowed until the next call. */
const struct op_build *op_interpreters_find(struct op_interpreters *all, uint32_t serial);
/* Adds a line that lists the runtimes that have been met, and one for each that cannot be read. */
void op_interpreters_describe(struct op_interpreters *all, struct op_list *lines);
